import { Ajv } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";

/** For the draft that a schema names; the latest, if it names none. */
export function validatorFor(draft: string): Ajv {
  const Kind = /draft-0\d/.test(draft) ? Ajv : draft.includes("2019-09") ? Ajv2019 : Ajv2020;
  return formats.default(new Kind({ strict: false, allErrors: true, logger: false }));
}
