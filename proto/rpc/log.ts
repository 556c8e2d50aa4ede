export type LogFields = Record<string, string | number | boolean | null | undefined>;

export function formatLogLine(level: "info" | "error", message: string, fields: LogFields = {}): string {
  return `${JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })}\n`;
}

/** Writes to stderr, which the supervisor keeps. Never pass prompts, output or environment values. */
export function log(level: "info" | "error", message: string, fields?: LogFields): void {
  process.stderr.write(formatLogLine(level, message, fields));
}
