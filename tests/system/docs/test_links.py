import re

from support.servers import ROOT


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_each_link_in_the_docs_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("plugins/*/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!\w+:)(.+?)\)", prose_of(page))]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []
