// Makes the ports that a Session's tasks listen on appear on the machine's loopback. The tasks' network is their
// own, so an inlet runs inside it: a small program that lists its ports, and dials one for each connection.
import { once } from "node:events";
import { connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import type { TaskPort } from "../../proto/gen/qi/v1/types.ts";
import { codeOf } from "../../proto/sys/errors.ts";
import { quote } from "../../proto/sys/shell.ts";
import { FOREVER_MS, MAX_FORWARDED_PORTS, PORT_CHECK_MS } from "../base/limits.ts";
import type { Instance } from "./instance.ts";
import { OPEN } from "./layout.ts";
import { INLET, portableNode } from "./relay.ts";

const FIRST_PORT = 1024;
const ANSWER_MS = 5000;
/** A connection starts with a port of five digits. Port 0 asks for the list. It prints a line once it listens. */
const SCRIPT = `const listening = () => ["tcp", "tcp6"].flatMap((table) => {
  const path = "/proc/net/" + table;
  const rows = fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "";
  return [...rows.matchAll(/:([0-9A-F]{4}) \\S+ 0A /g)].map((row) => parseInt(row[1], 16));
});
const dial = (outer, port, [host, ...others]) => {
  const inner = net.connect({ host, port, allowHalfOpen: true });
  const fail = () => (others.length > 0 ? dial(outer, port, others) : outer.destroy());
  inner.once("error", fail).once("connect", () => {
    inner.off("error", fail);
    stream.pipeline(outer, inner, outer, (error) => error && [inner, outer].forEach((each) => each.destroy()));
  });
};
process.on("uncaughtException", () => {});
net.createServer({ allowHalfOpen: true }, (outer) => outer.once("readable", () => {
  const port = Number(String(outer.read(5)));
  if (port > 0) dial(outer, port, ["127.0.0.1", "::1"]);
  else outer.end(listening().join(" "));
})).listen("${INLET}/socket", () => console.log());`;

interface Known extends TaskPort {
  servers: Server[];
}

export class Forwarder {
  readonly #socket: string;
  readonly #reserved: readonly number[];
  readonly #known = new Map<number, Known>();
  readonly #connections = new Set<Socket>();
  /** The ports that were listened on before any task started, which are the relay's. */
  #relays: number[] = [];
  #untold: TaskPort[] = [];
  #commands = 0;
  #checking: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  /** `directory` is the holder's inlet. Returns undefined if the inlet does not start. */
  static async start(holder: Instance, directory: string, reserved: readonly number[]): Promise<Forwarder | undefined> {
    const line = `exec ${[...(await portableNode()).words, "-e", SCRIPT].map(quote).join(" ")} 2>/dev/null`;
    // A shell from the Run's PATH could be one that a command has replaced in the layer.
    const variables = { PATH: "/usr/bin:/bin", NODE_OPTIONS: "" };
    const started = await new Promise<boolean>((resolve) => {
      const command = { line, variables, timeoutMs: FOREVER_MS, onOutput: (): void => resolve(true) };
      void holder.run(command, OPEN).finally(() => resolve(false));
    });
    if (!started) return undefined;
    const forwarder = new Forwarder(join(directory, "socket"), reserved);
    forwarder.#relays = (await forwarder.#listening()) ?? [];
    forwarder.#timer = setInterval(() => void forwarder.check(), PORT_CHECK_MS);
    return forwarder;
  }

  private constructor(socket: string, reserved: readonly number[]) {
    this.#socket = socket;
    this.#reserved = reserved;
  }

  get ports(): TaskPort[] {
    return [...this.#known.values()].map(({ port, state }) => ({ port, state }));
  }

  /** The ports that have opened since the last call. */
  takeNews(): TaskPort[] {
    return this.#untold.splice(0);
  }

  /** An ordinary command shares the tasks' network, so no new port is taken for a task's until it has ended. */
  async during<T>(command: () => Promise<T>): Promise<T> {
    this.#commands += 1;
    try {
      return await command();
    } finally {
      this.#commands -= 1;
    }
  }

  check(): Promise<void> {
    this.#checking = this.#checking.then(() => this.#follow());
    return this.#checking;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#timer = undefined;
    await this.#checking;
    for (const port of this.#known.keys()) this.#drop(port);
    for (const connection of this.#connections) connection.destroy();
  }

  async #follow(): Promise<void> {
    const wasQuiet = this.#commands === 0;
    const listening = this.#timer && (await this.#listening());
    if (!listening) return;
    for (const port of this.#known.keys()) if (!listening.includes(port)) this.#drop(port);
    if (!wasQuiet || this.#commands > 0) return;
    for (const port of listening) {
      const isNew = port >= FIRST_PORT && !this.#known.has(port) && !this.#relays.includes(port);
      if (!isNew || this.#known.size >= MAX_FORWARDED_PORTS) continue;
      const known = await this.#open(port);
      this.#known.set(port, known);
      this.#untold.push({ port, state: known.state });
    }
  }

  /** A browser tries both addresses of localhost, so the port has to be free at both. */
  async #open(port: number): Promise<Known> {
    if (this.#reserved.includes(port)) return { port, state: "reserved", servers: [] };
    const servers: Server[] = [];
    for (const host of ["127.0.0.1", "::1"]) {
      const server = createServer({ allowHalfOpen: true }, (client) => this.#forward(client, port));
      try {
        await once(server.listen(port, host), "listening");
        servers.push(server.on("error", () => {}));
      } catch (error) {
        const lacksIpv6 = host === "::1" && codeOf(error) !== "EADDRINUSE";
        if (lacksIpv6) continue;
        for (const each of servers) each.close();
        return { port, state: "taken", servers: [] };
      }
    }
    return { port, state: "forwarded", servers };
  }

  #drop(port: number): void {
    for (const server of this.#known.get(port)?.servers ?? []) server.close();
    this.#known.delete(port);
    this.#untold = this.#untold.filter((each) => each.port !== port);
  }

  #forward(client: Socket, port: number): void {
    const inlet = this.#dial(port);
    this.#connections.add(client.on("close", () => this.#connections.delete(client)));
    pipeline(client, inlet, client, (error) => {
      if (error) for (const socket of [client, inlet]) socket.destroy();
    });
  }

  /** Returns undefined if the inlet does not answer. */
  async #listening(): Promise<number[] | undefined> {
    const inlet = this.#dial(0);
    inlet.setTimeout(ANSWER_MS, () => inlet.destroy());
    const answer = await text(inlet).catch(() => undefined);
    inlet.destroy();
    return answer?.split(" ").filter(Boolean).map(Number);
  }

  #dial(port: number): Socket {
    const inlet = connect({ path: this.#socket, allowHalfOpen: true });
    inlet.write(String(port).padStart(5, "0"));
    return inlet;
  }
}
