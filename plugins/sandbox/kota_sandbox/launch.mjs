// Runs one server under the sandbox runtime, as KOTA_SANDBOX_PLAN describes it. The server gets this process's stdio.

import { spawn } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { pathToFileURL } from "node:url";

const DAY_MS = 24 * 3600 * 1000;
const MOST_REFUSALS_LOGGED = 100;
const FOR_A_DOWNLOAD = /^(HOME|LANG|KOTA_PROCESS_TREE|SSL_CERT_(FILE|DIR)|\w+_CA_(CERTS|BUNDLE))$/;
const OF_THE_DESKTOP = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];

const APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const ABOUT_APPARMOR =
  "AppArmor restricts the user namespaces that the engine needs. " +
  "Give bwrap a profile, or run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0";
const IS_MACOS = process.platform === "darwin";

const plan = JSON.parse(process.env.KOTA_SANDBOX_PLAN);
const quote = (...words) => words.map((word) => `'${word.replaceAll("'", `'"'"'`)}'`).join(" ");
const restrictsNamespaces = () => fs.existsSync(APPARMOR_SWITCH) && fs.readFileSync(APPARMOR_SWITCH, "utf8")[0] === "1";
const say = (text) => fs.writeSync(2, `Sandbox: ${text}\n`);

// Nothing is mounted there, so what may be written must be readable too, and so must each link on the way.
function settingsOnMacos(run, scratch) {
  const shared = ["/tmp/claude", "/private/tmp/claude", `${os.homedir()}/.npm/_logs`, `${os.homedir()}/.claude/debug`];
  const isInAGrant = (path) => run.write.some((folder) => path.startsWith(`${folder}/`));
  return {
    network: { allowedDomains: run.hosts, deniedDomains: plan.forbidden, allowLocalPorts: run.ports },
    filesystem: {
      denyRead: run.hidden,
      denyWrite: [...shared, ...run.hidden.filter(isInAGrant), ...(run.unwritable ?? [])],
      allowRead: [...run.read, ...run.write, ...Object.keys(run.links), scratch],
      allowWrite: [...run.write, `${scratch}/tmp`],
    },
  };
}

function settings(run, scratch) {
  if (IS_MACOS) return settingsOnMacos(run, scratch);
  return {
    network: { allowedDomains: run.hosts, deniedDomains: plan.forbidden },
    filesystem: {
      // The engine would let all its sandboxes share /tmp/claude.
      denyRead: [...run.hidden, "/tmp/claude"],
      denyWrite: ["/tmp/claude"].filter((path) => fs.existsSync(path)),
      allowRead: [...run.read, scratch],
      allowWrite: run.write,
    },
    bwrapPath: plan.programs.bwrap,
    socatPath: plan.programs.socat,
    ripgrep: { command: plan.programs.rg },
  };
}

const refused = new Set();
async function refuse({ host, port }) {
  const address = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  if (!refused.has(address) && refused.size < MOST_REFUSALS_LOGGED) {
    refused.add(address);
    say(`refused ${address}. To allow it, add this to the server's entry: "sandbox": {"network": ["${address}"]}`);
  }
  return false;
}

// The entry's variables must not act on the engine, nor show in a list of processes. So they travel under other names.
function script(run, environment, token, temp) {
  const lines = [`export TMPDIR=${quote(temp)} NODE_USE_ENV_PROXY=1 NO_PROXY= no_proxy=`, "unset TEMP TMP"];
  // A listed local port also works for a program that knows nothing of proxies, such as a database's client.
  for (const port of run.ports.filter((port) => !IS_MACOS && port >= 1024 && port !== 3128 && port !== 1080)) {
    const target = `PROXY:127.0.0.1:127.0.0.1:${port},proxyport=3128,proxyauth=srt:${token}`;
    const forward = quote(plan.programs.socat, `TCP-LISTEN:${port},fork,reuseaddr,bind=127.0.0.1`, target);
    lines.push(`${forward} &>/dev/null &`, untilListening(port));
  }
  if (IS_MACOS) lines.push(`{ cd ${quote(run.cwd)} && : <.; } 2>/dev/null || cd "$TMPDIR"`);
  else lines.push(untilListening(3128), `cd ${quote(run.cwd)} 2>/dev/null || cd "$TMPDIR"`);
  const start = [];
  Object.entries(run.env).forEach(([name, value], index) => {
    const isWord = /^[A-Za-z_]\w*$/.test(name);
    environment[isWord ? `KOTA_VALUE_${index}` : name] = value;
    if (isWord) start.push(`export ${name}="$KOTA_VALUE_${index}"; unset KOTA_VALUE_${index}`);
  });
  start.push(`exec ${quote(...run.words)}`);
  // Nor must they act on the guard of its writes, which therefore starts first.
  const guarded = run.guard?.length ? [`exec ${quote(...run.guard, plan.programs.bash, "-c", start.join("\n"))}`] : start;
  return [...lines, ...guarded].join("\n");
}

function untilListening(port) {
  const listening = `*:${port.toString(16).toUpperCase().padStart(4, "0")}\\ 0*:0000\\ 0A*`;
  return `for _ in {1..200}; do [[ $(cat /proc/net/tcp* 2>&1) == ${listening} ]] && break; sleep 0.01; done`;
}

// The engine hides a folder under an empty, writable one, where a server would save files and lose them.
function withMounts(command, run, temp) {
  const end = " --dev /dev --unshare-pid ";
  if (!command.includes(end)) throw new Error("this version of the engine is not supported. Install 0.0.84.");
  const links = Object.entries(run.links).flatMap(([link, target]) => ["--symlink", target, link]);
  const folders = run.hidden.filter((path) => fs.statSync(path).isDirectory());
  const mounts = [...links, "--tmpfs", temp, ...folders.flatMap((path) => ["--remount-ro", path])];
  return command.replace(end, () => ` ${quote(...mounts)} --unshare-ipc${end}`);
}

function underSeatbelt(command) {
  if (command.includes("/usr/bin/sandbox-exec") && command.includes("(deny default")) return command;
  throw new Error("this version of the engine is not supported. Install 0.0.84.");
}

async function confined(manager, run, scratch, environment, stdio) {
  const temp = `${scratch}/tmp`;
  manager.updateConfig(settings(run, scratch));
  const inner = script(run, environment, manager.getProxyAuthToken(), temp);
  const wrapped = await manager.wrapWithSandbox(inner, plan.programs.bash);
  const command = IS_MACOS ? underSeatbelt(wrapped) : withMounts(wrapped, run, temp);
  const child = spawn(`exec ${command}`, { shell: true, stdio, env: environment });
  const code = await new Promise((resolve, reject) => child.on("exit", resolve).on("error", reject));
  manager.cleanupAfterCommand();
  return code ?? 1;
}

function isRunning(pid) {
  try {
    return IS_MACOS ? process.kill(Number(pid), 0) : fs.existsSync(`/proc/${pid}/cwd`);
  } catch (error) {
    return error.code !== "ESRCH";
  }
}

// It holds the engine's sockets, whose paths must be short. One that a killed launcher has left is removed here.
function newScratchFolder() {
  const parent = fs.realpathSync(os.tmpdir().length < 40 ? os.tmpdir() : "/tmp");
  for (const name of fs.readdirSync(parent)) {
    const pid = /^kota-sandbox-(\d+)-\w{6}$/.exec(name)?.[1];
    const isOwn = pid && fs.lstatSync(`${parent}/${name}`, { throwIfNoEntry: false })?.uid === process.getuid();
    if (isOwn && !isRunning(pid)) fs.rmSync(`${parent}/${name}`, { recursive: true, force: true });
  }
  return fs.mkdtempSync(`${parent}/kota-sandbox-${process.pid}-`);
}

async function main() {
  for (const name of ["KOTA_SANDBOX_PLAN", ...OF_THE_DESKTOP]) delete process.env[name];
  const scratch = newScratchFolder();
  process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
  process.on("SIGTERM", () => process.exit(143));
  fs.mkdirSync(`${scratch}/tmp`);
  process.env.TMPDIR = scratch;
  process.chdir(scratch); // the engine leaves marks in its working folder

  const { SandboxManager: manager } = await import(pathToFileURL(`${plan.engine}/dist/index.js`));
  await manager.initialize(settings(plan.server, scratch), refuse);
  // It would only warn that it cannot close local sockets.
  for (const warning of manager.checkDependencies().warnings) throw new Error(`${warning}. Install the engine again.`);

  const { fetch } = plan;
  if (fetch && !(Date.now() - fs.statSync(fetch.stamp, { throwIfNoEntry: false })?.mtimeMs < DAY_MS)) {
    const harmless = Object.entries(process.env).filter(([name]) => FOR_A_DOWNLOAD.test(name));
    const code = await confined(manager, fetch, scratch, Object.fromEntries(harmless), ["ignore", 2, 2]);
    if (code === 0) fs.writeFileSync(fetch.stamp, "");
    else say("the download failed, so the server starts from what it has downloaded before, if anything.");
  }
  const code = await confined(manager, plan.server, scratch, { ...process.env }, "inherit");
  if (code !== 0) {
    if (fetch) fs.rmSync(fetch.stamp, { force: true });
    if (restrictsNamespaces()) say(ABOUT_APPARMOR);
    say("this server is confined. If it lacks a file, add that to read or write under sandbox in its entry.");
  }
  return code;
}

main().then(process.exit, (error) => {
  say(`the server was not started: ${error.message}`);
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major * 100 + minor < 2212) say(`the engine asks for Node 22.12 or later, and this is ${process.version}.`);
  process.exit(1);
});
