// Sends the user's commands to `qi web --control`.
import { createContext, use, useState } from "react";
import { describeProblem } from "../../../client/problem-words/index.ts";
import { post, StatusError } from "./api.ts";
import { returnToEnd } from "./scroll.ts";
import { useWords } from "./words.ts";

export const ControlContext = createContext({ canControl: false, refresh: (): void => {} });

export interface Sender<Body> {
  /** Resolves to whether the server took it. */
  send(body: Body): Promise<boolean>;
  isBusy: boolean;
  error: string | undefined;
}

export function useSender<Body>(path: string): Sender<Body> {
  const { label, language } = useWords();
  const { refresh } = use(ControlContext);
  const [isBusy, setBusy] = useState(false);
  const [failure, setFailure] = useState<Error>();
  const send = async (body: Body): Promise<boolean> => {
    setBusy(true);
    const failed = await post(path, body).catch((error: Error) => error);
    setFailure(failed);
    setBusy(false);
    refresh();
    // What the command leads to appears at the end of the Run's timeline.
    returnToEnd();
    return !failed;
  };
  const hasMovedOn = failure instanceof StatusError && failure.status === 409;
  return { send, isBusy, error: hasMovedOn ? label("movedOn") : failure && describeProblem(failure, language) };
}
