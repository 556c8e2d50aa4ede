// Learns whether commands can run in the chosen sandbox, so that the terminal never promises one that does not work.

import { problemOf } from "../../../proto/rpc/errors.ts";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { describeError } from "../../client/errors.ts";
import { probeSandbox } from "../../client/executor-queries.ts";
import { notice } from "../../view/entries.ts";
import type { ClientContext, SandboxState } from "./context.ts";

type ProbeHost = Pick<ClientContext, "qi" | "setup" | "launch" | "language" | "ui">;

export class SandboxProbe {
  state: SandboxState = { kind: "untried" };
  readonly #client: ProbeHost;
  /** The latest probe, and the settings that it tries. */
  #latest: { subject: string; ended: Promise<void> } | undefined;
  #lastShown = "";

  constructor(client: ProbeHost) {
    this.#client = client;
  }

  /**
   * Starts a probe if the sandbox's settings have changed, or if the last one failed, since the user may have mended
   * the cause. Resolves once the state is known. Without a terminal there is no status line, so nothing is probed and
   * the state stays "untried".
   */
  async refresh(): Promise<void> {
    const { setup, ui } = this.#client;
    if (!ui.interactive) return;
    const { sandbox, policy } = setup.resolve();
    const subject = JSON.stringify([sandbox, sandbox === "docker" && policy?.container]);
    const hasChanged = subject !== this.#latest?.subject;
    if (hasChanged) this.state = { kind: "untried" };
    if (hasChanged || this.state.kind === "broken") this.#latest = { subject, ended: this.#probe(subject) };
    await this.#latest?.ended;
  }

  /** Prints why the sandbox does not work, unless the user has been told that already. */
  showProblem(): void {
    const { state } = this;
    if (state.kind === "working") this.#lastShown = "";
    if (state.kind !== "broken" || state.code === this.#lastShown) return;
    this.#lastShown = state.code;
    this.#client.ui.print(notice(state.text, "bad"));
  }

  async #probe(subject: string): Promise<void> {
    const { qi, setup, launch, language, ui } = this.#client;
    let state: SandboxState = { kind: "working" };
    try {
      await qi.retrying(() => probeSandbox(qi, setup.resolve(), launch.environment, setup.workspace));
    } catch (error) {
      rethrowIfBug(error);
      const text = describeError(error, language);
      state = { kind: "broken", code: problemOf(error)?.code ?? text, text };
    }
    if (subject !== this.#latest?.subject) return;
    this.state = state;
    ui.refresh();
  }
}
