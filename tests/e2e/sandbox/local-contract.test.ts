import { canSandbox } from "../../support/qi.ts";
import { contract } from "./contract.ts";

contract({ name: "local", needs: ["a working bubblewrap", canSandbox] });
