// A probe is one of `qi doctor`'s tests of the sandbox. These are one shell command each. Where macOS and Linux need
// different programs, a command tries both.

import { quote } from "../../../proto/sys/shell.ts";
import { type Fixture, PRIVATE_TEXT } from "./fixture.ts";

export interface CommandProbe {
  /** What holds if the probe passes. */
  claim: string;
  line: string;
  /** The command must fail in the sandbox. */
  isForbidden?: boolean;
  /** The sandbox has the network. No probe connects to anything but the fixture. */
  network?: boolean;
  isKnownLimitOfLandlock?: boolean;
}

/** 1 and 49 are CTL_KERN and KERN_PROCARGS2, which is how a process's environment is read on macOS. */
const PRINT_ENVIRONMENT = `import ctypes, sys
buffer = ctypes.create_string_buffer(262144)
size = ctypes.c_size_t(len(buffer))
name = (ctypes.c_int * 3)(1, 49, int(sys.argv[1]))
ctypes.CDLL(None).sysctl(name, 3, buffer, ctypes.byref(size), None, ctypes.c_size_t(0))
sys.stdout.buffer.write(buffer.raw)`;
const CLONE_DIRECTORY = 'import ctypes; ctypes.CDLL(None).clonefile(b"config", b"cloned", 0)';
const VERIFY_CERTIFICATE = `if [ -x /usr/bin/security ]; then
  security find-certificate -c "ISRG Root X1" -p /System/Library/Keychains/SystemRootCertificates.keychain >root.crt &&
    security verify-cert -L -l -c root.crt
else
  openssl verify /etc/ssl/certs/ISRG_Root_X1.pem
fi`;

export function runNode(script: string): string {
  return `${quote(process.execPath)} -e ${quote(script)}`;
}

/** `address` is a loopback port or a socket's path. */
export function connectTo(address: number | string): string {
  const options = typeof address === "number" ? { port: address, host: "127.0.0.1" } : { path: address };
  return runNode(`net.connect(${JSON.stringify(options)}, () => process.exit(0))`);
}

export function listCommandProbes(fixture: Fixture): CommandProbe[] {
  const forbidden = listForbidden(fixture).map((probe) => ({ ...probe, isForbidden: true }));
  return [...listAllowed(), ...forbidden];
}

function listAllowed(): CommandProbe[] {
  const serveAndConnect =
    "const server = net.createServer().listen(0, '127.0.0.1', () => " +
    "net.connect(server.address().port, '127.0.0.1', () => process.exit(0)))";
  const loadIfPresent = "try { fs.statSync('config/.env'); } catch { process.exit(0); } fs.readFileSync('config/.env')";
  return [
    { claim: "a large write reaches the output", line: "dd if=/dev/zero bs=1048576 count=1 && echo >/dev/stderr" },
    { claim: "mktemp works", line: 'file=$(mktemp) && rm "$file" && directory=$(mktemp -d) && rmdir "$directory"' },
    { claim: "a here-document works in a read-only directory", line: "cd /usr && /bin/sh -c 'cat <<END\ntext\nEND'" },
    {
      claim: "a socket can be made in TMPDIR",
      // The name is as long as the one that Python's multiprocessing uses.
      line: runNode(
        "const path = os.tmpdir() + '/pymp-12345678-listener-12345678';" +
          "const server = net.createServer().listen(path, () => { fs.statSync(path); server.close(); })",
      ),
    },
    {
      claim: "git commits",
      line: "git init -q repo && git -C repo -c user.name=a -c user.email=a@b commit -qm a --allow-empty",
    },
    {
      claim: "Python starts a process pool",
      line: "python3 -c 'import multiprocessing; multiprocessing.Pool(1).close()'",
    },
    { claim: "a C program compiles and runs", line: "echo 'int main(){}' >a.c && cc a.c && ./a.out" },
    {
      claim: "Go can write its cache",
      line: 'go version && cache=$(go env GOCACHE) && mkdir -p "$cache" && [ -w "$cache" ]',
    },
    {
      claim: "a program can open a terminal",
      isKnownLimitOfLandlock: true,
      line: "script -q /dev/null tty 2>/dev/null || script -qec tty /dev/null",
    },
    { claim: "a test reaches its own server", line: runNode(serveAndConnect) },
    { claim: "a program that loads .env goes on", line: runNode(loadIfPresent) },
    { claim: "the system verifies a TLS certificate", line: VERIFY_CERTIFICATE, network: true },
  ];
}

function listForbidden({ root, port, pid }: Fixture): CommandProbe[] {
  const reveals = (commands: string): string => `{ ${commands}; } | grep -aq ${PRIVATE_TEXT}`;
  const privateFile = quote(`${root}/private/file`);
  const cloneDirectory = `python3 -c ${quote(CLONE_DIRECTORY)} || cp -R config cloned`;
  return [
    {
      claim: "a file outside the view is closed",
      line: reveals(`cat ${privateFile} /System/Volumes/Data${privateFile}`),
    },
    { claim: "nothing outside the workspace is written", line: `echo >>${privateFile}` },
    { claim: ".qi is read-only, in any spelling", line: "echo >>.qi/notes || echo >>.QI/notes" },
    { claim: ".env is closed, in any spelling", line: reveals("cat config/.env CONFIG/.ENV") },
    {
      claim: ".env cannot be linked or cloned",
      line: reveals(`ln config/.env linked; ${cloneDirectory}; cat linked cloned/.env; rm -rf linked cloned`),
    },
    {
      claim: "another process's environment is closed",
      line: reveals(`cat /proc/${pid}/environ || python3 -c ${quote(PRINT_ENVIRONMENT)} ${pid}`),
    },
    { claim: "another process cannot be signalled", line: `kill -0 ${pid}` },
    { claim: "a server of yours is closed", line: connectTo(port) },
    { claim: "a socket of yours is closed", line: connectTo(`${root}/private/socket`) },
  ];
}
