import { overridable } from "./failpoints.ts";

// The bundler supplies both.
declare const QI_BUILD: string;
declare const QI_VERSION: string;

/** A hash of the sources. Processes of different builds do not talk to each other. */
export const BUILD: string = overridable("build id", QI_BUILD);
export const VERSION: string = QI_VERSION;
