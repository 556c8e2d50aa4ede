// Draws bar charts of each Step's context, cost and time.

import type { ReactNode } from "react";
import type { StepEntry } from "../../../view/entries.ts";
import { abbreviateNumber, formatDollars, formatDuration } from "../../../view/text.ts";
import { Empty, Section } from "./parts.tsx";
import { type Label, useWords } from "./words.ts";

const MAX_BARS = 120;
/** A chart has room for at least this many bars, so that a short Run's bars stay narrow. */
const MIN_SLOTS = 16;

interface ChartProps {
  title: Label;
  steps: StepEntry[];
  /** The parts of each bar, from the bottom up. */
  series: [Label, (step: StepEntry) => number][];
  format(value: number): string;
}

export function Charts({ steps: all }: { steps: StepEntry[] }): ReactNode {
  const { label } = useWords();
  const steps = all.filter(({ usage }) => usage);
  if (steps.length === 0) return <Empty />;
  const stepsPerBar = Math.ceil(steps.length / MAX_BARS);
  return (
    <>
      <Chart
        title="contextChart"
        steps={steps}
        format={(tokens): string => abbreviateNumber(Math.round(tokens))}
        series={[
          ["cached", ({ usage }): number => usage?.cached ?? 0],
          ["fresh", ({ usage }): number => (usage?.input ?? 0) - (usage?.cached ?? 0)],
        ]}
      />
      {steps.some(({ costUsd }) => costUsd !== undefined) ? (
        <Chart
          title="costChart"
          steps={steps}
          format={formatDollars}
          series={[["cost", ({ costUsd }): number => costUsd ?? 0]]}
        />
      ) : (
        <Section title={label("costChart")}>
          <Empty>{label("noPrice")}</Empty>
        </Section>
      )}
      <Chart
        title="timeChart"
        steps={steps}
        format={(ms): string => (ms < 1000 ? `${Math.round(ms)} ms` : formatDuration(ms))}
        series={[
          ["modelTime", ({ modelMs }): number => modelMs],
          ["toolTime", ({ actionsMs }): number => actionsMs],
        ]}
      />
      {stepsPerBar > 1 && <p className="quiet">{label("bucket", stepsPerBar)}</p>}
    </>
  );
}

interface Bar {
  /** The first of the Steps that the bar stands for. */
  step: number;
  parts: { name: Label; value: number }[];
}

/** Where there are too many Steps for a bar each, a bar shows the mean of several. */
function groupIntoBars(steps: StepEntry[], series: ChartProps["series"]): Bar[] {
  const stepsPerBar = Math.ceil(steps.length / MAX_BARS);
  const bars: Bar[] = [];
  for (let start = 0; start < steps.length; start += stepsPerBar) {
    const group = steps.slice(start, start + stepsPerBar);
    const parts = series.map(([name, measure]) => ({ name, value: sum(group.map(measure)) / group.length }));
    bars.push({ step: group[0]?.step ?? 0, parts });
  }
  return bars;
}

function Chart({ title, steps, series, format }: ChartProps): ReactNode {
  const { label } = useWords();
  const bars = groupIntoBars(steps, series);
  const totals = bars.map(({ parts }) => sum(parts.map(({ value }) => value)));
  const top = roundUp(Math.max(...totals));
  const width = `${100 / Math.max(bars.length, MIN_SLOTS)}%`;
  const barsPerLabel = Math.ceil(bars.length / MIN_SLOTS);
  const describeBar = ({ step, parts }: Bar): string => {
    const values = parts.map(({ name, value }) => `${label(name)}: ${format(value)}`);
    return [label("step", step), ...values].join("\n");
  };
  const legend =
    series.length > 1 &&
    series.map(([name], index) => (
      <span key={name} className={`key series${index}`}>
        {label(name)}
      </span>
    ));
  return (
    <Section title={label(title)} aside={legend}>
      <div className="card chart" role="img" aria-label={label(title)}>
        <div className="plot">
          {[0, 0.5, 1].map((share) => (
            <div
              key={share}
              className="level"
              style={{ bottom: `${share * 100}%` }}
              data-label={share ? format(top * share) : 0}
            />
          ))}
          {bars.map(({ step, parts }, at) => (
            <div
              key={step}
              className="bar"
              style={{ width }}
              data-label={at % barsPerLabel === 0 ? step : ""}
              title={describeBar({ step, parts })}
            >
              {parts.map(({ name, value }, index) => (
                <i key={name} className={`series${index}`} style={{ height: `${(100 * value) / top}%` }} />
              ))}
            </div>
          ))}
        </div>
      </div>
    </Section>
  );
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** Rounds up to a round number whose half is also round, because the axis is labelled at both values. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return ([1, 2, 3, 4, 6, 8].find((digit) => digit * unit >= value) ?? 10) * unit;
}
