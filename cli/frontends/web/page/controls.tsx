// The forms with which the user answers, approves, accepts, resumes, steers or cancels a Session's Run.
import { type ReactNode, useState } from "react";
import type { SessionSummary } from "../../../../proto/gen/qi/v1/kernel.ts";
import type { Question, Wants } from "../../../../proto/gen/qi/v1/types.ts";
import { describeRememberedGrant } from "../../../view/approvals.ts";
import { plain } from "../../../view/text.ts";
import type { Choice, Command, Pending } from "../page-data.ts";
import { useData } from "./api.ts";
import { ApprovalRequest } from "./approval.tsx";
import { useSender } from "./control.ts";
import { CheckFindings } from "./ending.tsx";
import { Markdown } from "./markdown.tsx";
import { LoadingOrError } from "./parts.tsx";
import { linkTo } from "./route.ts";
import { GoalCard } from "./session-tabs.tsx";
import { useWords } from "./words.ts";

interface ControlsProps {
  session: SessionSummary;
  /** Also shows the plan or the changes under review, which a Session's own page has already. */
  showsEvidence?: boolean;
}

interface FormProps<Kind extends Choice["kind"]> extends ControlsProps {
  choice: Extract<Choice, { kind: Kind }>;
  seq: number;
  /** The flags of `qi web` do not permit a yes. */
  isBarred: boolean;
  send(command: Command): Promise<boolean>;
}

export function Controls({ session, showsEvidence }: ControlsProps): ReactNode {
  const { label } = useWords();
  const { id, status, asking, updatedAtMs } = session;
  const isLive = status === "running";
  const path = `/page/control/sessions/${id}`;
  // Each state has a path of its own, so that the forms of an earlier one are gone at once.
  const state = isLive ? (asking?.action ?? "live") : `${status}-${updatedAtMs}`;
  const { data, error: loadError } = useData<Pending>(`${path}?state=${encodeURIComponent(state)}`);
  const { send, isBusy, error } = useSender<Command>(path);
  if (!data) return loadError && <LoadingOrError error={loadError} />;
  const { choice, seq, lackingFlags } = data;
  const isBarred = lackingFlags.length > 0;
  if (choice.kind === "none" && !isLive) return showsEvidence && <p className="quiet">{label("needsTerminal")}</p>;
  return (
    <fieldset className="controls" disabled={isBusy}>
      <ChoiceForm key={state} {...{ session, showsEvidence, choice, seq, isBarred, send }} />
      {isBarred && <p className="caution">{label("lacksFlags", plain(lackingFlags.join(" ")))}</p>}
      {isLive && (
        <ConfirmedButton
          first={label("cancelRun")}
          second={label("reallyCancel")}
          press={(): Promise<boolean> => send({ kind: "cancel" })}
        />
      )}
      {error && (
        <p className="bad" role="alert">
          {plain(error)}
        </p>
      )}
    </fieldset>
  );
}

function ChoiceForm({ choice, ...props }: FormProps<Choice["kind"]>): ReactNode {
  const { label } = useWords();
  const { seq, isBarred, send, session } = props;
  const resume = (text: string): Promise<boolean> => send({ kind: "resume", seq, accept: false, text });
  switch (choice.kind) {
    case "none":
      return null;
    case "steer":
      return !isBarred && <SteerForm send={send} />;
    case "question": {
      const { action, asked } = choice.action;
      const reply = (text: string): Promise<boolean> => send({ kind: "reply", action, text });
      return <QuestionForm question={asked?.question} isBarred={isBarred} reply={reply} />;
    }
    case "parkedQuestion": {
      const question = choice.question ?? { text: session.outcome?.text ?? "", choices: [] };
      return <QuestionForm question={question} isBarred={isBarred} reply={resume} />;
    }
    case "approval":
      return <ApprovalForm choice={choice} {...props} />;
    case "plan":
      return <PlanForm choice={choice} {...props} />;
    case "review":
      return <ReviewForm choice={choice} {...props} />;
    case "resume":
      return (
        <div className="buttons">
          <Button isPrimary isBarred={isBarred} press={(): Promise<boolean> => resume("")}>
            {choice.adds.allow.length > 0 ? label("allowAndResume", nameGrants(choice.adds)) : label("resume")}
          </Button>
        </div>
      );
  }
}

function nameGrants({ allow, domains }: Wants): string {
  return allow
    .map((name) => (name === "network" && domains.length > 0 ? `network (${domains.join(" ")})` : name))
    .join(", ");
}

function SteerForm({ send }: Pick<FormProps<"steer">, "send">): ReactNode {
  const { label } = useWords();
  const [wasTaken, setTaken] = useState(false);
  const steer = async (text: string): Promise<boolean> => {
    const isTaken = await send({ kind: "steer", text });
    setTaken(isTaken);
    return isTaken;
  };
  return (
    <>
      <TextForm hint={label("steerHint")} action={label("steer")} submit={steer} />
      {wasTaken && <p className="quiet small">{label("steered")}</p>}
    </>
  );
}

interface QuestionFormProps {
  question: Question | undefined;
  isBarred: boolean;
  reply(text: string): Promise<boolean>;
}

function QuestionForm({ question, isBarred, reply }: QuestionFormProps): ReactNode {
  const { label } = useWords();
  const choices = [...new Set(question?.choices)];
  return (
    <>
      <Markdown text={question?.text ?? ""} />
      {choices.length > 0 && (
        <div className="buttons">
          {choices.map((text) => (
            <Button key={text} isBarred={isBarred} press={(): Promise<boolean> => reply(text)}>
              {plain(text)}
            </Button>
          ))}
        </div>
      )}
      {!isBarred && <TextForm hint={label("answerHint")} action={label("answer")} submit={reply} isPrimary />}
    </>
  );
}

function ApprovalForm({ choice, isBarred, send }: FormProps<"approval">): ReactNode {
  const { say, label } = useWords();
  const { action } = choice.action;
  const approve = (verdict: "once" | "session"): Promise<boolean> => send({ kind: "approve", action, verdict });
  const refuse = (text: string): Promise<boolean> => send({ kind: "refuse", action, text });
  const canBeRemembered = !choice.adds.onlyOnce;
  return (
    <>
      <ApprovalRequest action={choice.action} isOnHost={choice.isOnHost} />
      <div className="buttons">
        <Button isPrimary isBarred={isBarred} press={(): Promise<boolean> => approve("once")}>
          {say("once")}
        </Button>
        {canBeRemembered && (
          <Button isBarred={isBarred} press={(): Promise<boolean> => approve("session")}>
            {label("forRun")}
          </Button>
        )}
      </div>
      {canBeRemembered && !isBarred && (
        <p className="quiet small">{label("forRunKeeps", describeRememberedGrant(say, choice.adds))}</p>
      )}
      <TextForm hint={label("refuseHint")} action={label("refuse")} submit={refuse} mayBeEmpty />
    </>
  );
}

function PlanForm({ choice: { plan, adds }, seq, isBarred, showsEvidence, send }: FormProps<"plan">): ReactNode {
  const { label } = useWords();
  const resume = (accept: boolean, text: string): Promise<boolean> => send({ kind: "resume", seq, accept, text });
  return (
    <>
      {showsEvidence && <Markdown text={plan.text} />}
      <div className="buttons">
        <Button isPrimary isBarred={isBarred} press={(): Promise<boolean> => resume(true, "")}>
          {adds.allow.length > 0 ? label("acceptPlanWith", nameGrants(adds)) : label("acceptPlan")}
        </Button>
      </div>
      <TextForm
        hint={label("reviseHint")}
        action={label("sendBack")}
        submit={(text): Promise<boolean> => resume(false, text)}
      />
      <ConfirmedButton
        first={label("rejectPlan")}
        second={label("reallyReject")}
        press={(): Promise<boolean> => send({ kind: "rejectPlan", revision: plan.revision })}
      />
    </>
  );
}

function ReviewForm({ choice, session, seq, isBarred, showsEvidence, send }: FormProps<"review">): ReactNode {
  const { say, label } = useWords();
  const { goal, checks } = choice;
  const resume = (accept: boolean, text: string): Promise<boolean> => send({ kind: "resume", seq, accept, text });
  const sendBack = (text: string): Promise<boolean> => resume(false, text);
  return (
    <>
      {showsEvidence && goal && <GoalCard goal={goal} />}
      {showsEvidence && <CheckFindings checks={checks} />}
      <div className="buttons">
        <Button isPrimary isBarred={isBarred} press={(): Promise<boolean> => resume(true, "")}>
          {goal ? label("acceptGoal") : say("accept")}
        </Button>
        {showsEvidence && (
          <a className="button" href={linkTo({ kind: "s", id: session.id, tab: "changes" })}>
            {label("allChanges")}
          </a>
        )}
      </div>
      {!isBarred && (
        <TextForm
          hint={goal ? say("whatIsMissing") : label("reviseHint")}
          action={label("sendBack")}
          submit={sendBack}
        />
      )}
    </>
  );
}

/** It takes two presses, because a thumb easily slips. */
function ConfirmedButton({
  first,
  second,
  press,
}: {
  first: string;
  second: string;
  press(): Promise<boolean>;
}): ReactNode {
  const { label } = useWords();
  const [isArmed, setArmed] = useState(false);
  return (
    <div className="buttons">
      {isArmed && (
        <button type="button" className="danger" onClick={(): void => void press()}>
          {second}
        </button>
      )}
      <button type="button" className="faint" onClick={(): void => setArmed(!isArmed)}>
        {isArmed ? label("keepIt") : first}
      </button>
    </div>
  );
}

interface ButtonProps {
  press(): Promise<boolean>;
  isPrimary?: boolean;
  isBarred?: boolean;
  children: ReactNode;
}

function Button({ press, isPrimary, isBarred, children }: ButtonProps): ReactNode {
  return (
    <button type="button" className={isPrimary ? "primary" : ""} disabled={isBarred} onClick={(): void => void press()}>
      {children}
    </button>
  );
}

interface TextFormProps {
  hint: string;
  action: string;
  submit(text: string): Promise<boolean>;
  isPrimary?: boolean;
  mayBeEmpty?: boolean;
}

/** The text is kept if the server does not take it. */
function TextForm({ hint, action, submit, isPrimary, mayBeEmpty }: TextFormProps): ReactNode {
  const [text, setText] = useState("");
  const press = async (): Promise<boolean> => {
    const wasTaken = await submit(text.trim());
    if (wasTaken) setText("");
    return wasTaken;
  };
  return (
    <div className="compose">
      <textarea
        rows={1}
        placeholder={hint}
        aria-label={hint}
        value={text}
        onChange={({ target }): void => setText(target.value)}
      />
      <Button isPrimary={isPrimary} isBarred={!mayBeEmpty && !text.trim()} press={press}>
        {action}
      </Button>
    </div>
  );
}
