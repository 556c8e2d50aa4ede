// Shows a call that waits for an approval. Nothing in it is shortened, because the user answers for all of it.
import type { ReactNode } from "react";
import { type ActionView, runsCommand, startsTask } from "../../../client/actions.ts";
import { listCautions } from "../../../view/approvals.ts";
import { escapeInvisibleCharacters } from "../../../view/text.ts";
import type { Phrase } from "../../../view/words/index.ts";
import { Diff } from "./diff.tsx";
import { formatArguments } from "./inspector.tsx";
import { Notes, Output } from "./parts.tsx";
import { useWords } from "./words.ts";

/** `isOnHost` means that the Run has no sandbox. */
export function ApprovalRequest({ action, isOnHost }: { action: ActionView; isOnHost: boolean }): ReactNode {
  const { say } = useWords();
  const { prepared, asked } = action;
  const show = (phrase: Phrase): string => escapeInvisibleCharacters(say(...phrase));
  const call = runsCommand(action) ? (prepared?.resources[0]?.name ?? "") : formatArguments(action);
  return (
    <>
      <h4>{show(chooseTitle(action))}</h4>
      {asked?.diff ? <Diff text={asked.diff} /> : <Output text={escapeInvisibleCharacters(call)} />}
      {prepared?.reason && <p>{show(["givenReason", prepared.reason])}</p>}
      <Notes lines={listWarnings(action, isOnHost).map((phrase) => ({ tone: "caution", text: show(phrase) }))} />
    </>
  );
}

function chooseTitle(action: ActionView): Phrase {
  const { prepared, asked, tool } = action;
  if (asked?.wants?.unsandboxed) return ["approveUnsandboxed"];
  if (listCautions(action).length > 0) return ["approveNeeds"];
  if (runsCommand(action)) return [prepared?.capability === "verify" ? "approveCheck" : "approveCommand"];
  const summary = prepared?.summary ?? "";
  return asked?.diff ? ["approveWrite", summary] : ["approveCall", `${tool} ${summary}`];
}

function listWarnings(action: ActionView, isOnHost: boolean): Phrase[] {
  const warnings = listCautions(action);
  if (warnings.length === 0) {
    const sensitive = action.prepared?.resources.filter((resource) => resource.sensitive) ?? [];
    for (const { name } of sensitive) warnings.push(["isSensitive", name]);
    for (const path of action.asked?.wants?.mounts ?? []) warnings.push(["isOutside", path]);
  }
  if (isOnHost && runsCommand(action)) warnings.push(["onHost"]);
  if (startsTask(action)) warnings.push(["inBackground"]);
  return warnings;
}
