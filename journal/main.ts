import { JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import { required } from "../proto/runtime/errors.ts";
import { serve } from "../proto/runtime/serve.ts";
import { journalService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "journal", JournalDefinition, () => journalService(home));
