import { JournalDefinition } from "../proto/gen/qi/v1/journal.ts";
import { serve } from "../proto/rpc/serve.ts";
import { required } from "../proto/sys/errors.ts";
import { journalService } from "./service.ts";

const home: string = required(process.env.QI_HOME, "QI_HOME");
void serve(home, "journal", JournalDefinition, () => journalService(home));
