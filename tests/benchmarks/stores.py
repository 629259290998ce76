"""How the cost of `session://context` and of a memory search grows from 10,000 to 100,000 rows in each store.

    python tests/benchmarks/stores.py [sqlite] [postgresql]

Both sizes are open at once and are timed in turn, so that a busy machine slows both alike. A scan of the memory table
for a word, which is what a store without a text index does, is timed beside them. Exits 1 if a ratio is over 2.
"""

import datetime as dt
import itertools
import json
import random
import statistics
import string
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.databases import postgresql

import kota_core
from kota_core.testing import RunningGateway
from kota_storage import Storage, containing, search_terms

SIZES = (10_000, 100_000)
REPEATS = 60
LIMIT = 2
NOW = dt.datetime.now(dt.UTC)

_letters = random.Random(0)
WORDS = ["".join(_letters.choices(string.ascii_lowercase, k=7)) for _ in range(20_000)]
# Word frequencies follow Zipf's law, as in real text: the first word is in most rows.
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def make_rows(number, generator):
    """One row for each table. Half of the work is still open, and half of that is overdue."""
    words = generator.choices(WORDS, cum_weights=WEIGHTS, k=14)
    key, text = f"{words[0]} {words[1]} {number}", " ".join(words[2:])
    is_open, made = generator.random() < 0.5, NOW - dt.timedelta(minutes=generator.randrange(10**6))
    due = NOW + dt.timedelta(days=generator.randint(-500, 500))
    common = {"created_at": made, "priority": generator.randrange(3)}
    return {
        "memory": {
            "key": key,
            "folded_key": key,
            "category": "preferences",
            "value": json.dumps(text),
            "key_terms": " ".join(search_terms(key)),
            "terms": " ".join(search_terms(f"{key} {text}")),
            "created_at": made,
            "last_updated": made,
        },
        "delegations": common
        | {
            "task": key,
            "delegated_to": words[2],
            "status": "active" if is_open else "completed",
            "due_date": due.date() if number % 5 else None,
        },
        "decisions": {"title": key, "status": "pending_execution" if is_open else "executed", "created_at": made},
        "reminders": common
        | {"title": key, "list_name": "Home", "due_at": due, "due_order": due, "completed": not is_open},
        "webhooks": {
            "source": "shop",
            "event_type": "paid",
            "fingerprint": str(number),
            "payload": text,
            "encoding": "text",
            "received_at": made,
            "processed": not is_open,
        },
        "suggestions_dismissed": {
            "id": f"{'delegation-overdue' if number % 4 == 0 else 'earlier'}:{number}",
            "dismissed_at": made,
        },
    }


def database_of(gateway, table):
    key = table.partition("_")[0]
    return gateway.gateway.service(Storage).database(key, __import__(f"kota_{key}").MIGRATIONS)


def open_filled(engine, size, home):
    environ = {"KOTA_HOME": home, "KOTA_TIMEZONE": "UTC", "KOTA_BRIEFING_DEADLINE": "60"}
    if engine == "postgresql":
        environ["KOTA_DATABASE_URL"] = postgresql().new_database()
    keys = ["briefing", "decisions", "delegations", "memory", "reminders", "suggestions", "webhooks"]
    gateway = RunningGateway(kota_core.new_gateway(environ=environ, only=keys))
    generator = random.Random(size)
    records = [make_rows(number, generator) for number in range(size)]
    for table in records[0]:
        with database_of(gateway, table).write() as tx:
            tx.connection.execute(tx.tables[table].insert(), [record[table] for record in records])
            if table == "webhooks":
                waiting = sum(not record[table]["processed"] for record in records)
                tx.insert(tx.tables["webhooks_backlog"], {"source": "shop", "unprocessed": waiting})
            if engine == "postgresql":
                tx.connection.exec_driver_sql(f"ANALYZE {table}")  # Autovacuum does this within a minute.
    context = gateway.read("session://context")
    assert len(context["truncated"]) == 5 and "unavailable" not in context, context
    return gateway


def scan(gateway, _):
    with database_of(gateway, "memory").read() as tx:
        tx.first(tx.tables["memory"].select().where(containing("absent", tx.tables["memory"].c.value)))


def search(*first_ranks):
    """Each repeat asks for other words of about the same frequency."""
    return lambda gateway, repeat: gateway.call(
        "memory_search", query=" ".join(WORDS[rank + repeat % rank] for rank in first_ranks)
    )


CASES = {
    "session://context": lambda gateway, _: gateway.read("session://context"),
    "search, a common word": search(2),
    "search, a middling word": search(100),
    "search, an uncommon word": search(700),
    "search, a rare word": search(5000),
    "search, two words": search(10, 200),
    "get, a misspelled key": lambda gateway, repeat: gateway.call("memory_get", query=f"{WORDS[repeat]}x {WORDS[0]}"),
    "(a scan, for comparison)": scan,
}


def measure(engine):
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        gateways = [open_filled(engine, size, f"{folder}/{size}") for size in SIZES]
        print(f"{engine:28}{SIZES[0]:>10,}{SIZES[1]:>10,}   ratio   (median ms)")
        for name, case in CASES.items():
            times = [[], []]
            for repeat in range(5 if case is scan else REPEATS):
                for gateway, samples in zip(gateways, times, strict=True):
                    start = time.perf_counter()
                    case(gateway, repeat)
                    samples.append(1000 * (time.perf_counter() - start))
            small, large = map(statistics.median, times)
            print(f"{name:28}{small:10.2f}{large:10.2f}{large / small:8.2f}")
            ratios += [] if case is scan else [large / small]
        for gateway in gateways:
            gateway.close()
    return max(ratios)


if __name__ == "__main__":
    worst = [measure(engine) for engine in sys.argv[1:] or ("sqlite", "postgresql")]
    sys.exit(int(max(worst) > LIMIT))
