import { canSandbox } from "../../support/qi.ts";
import { contract } from "./contract.ts";

contract({ sandbox: "local", recorder: "barrier", needs: ["a working bubblewrap", canSandbox] });
