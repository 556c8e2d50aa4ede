import { contract } from "../e2e/undo/contract.ts";
import { sharedEngine } from "../support/docker.ts";
import { canRunDocker } from "../support/engine.ts";

contract({
  sandbox: "docker",
  recorder: "scan",
  needs: ["root, to start a Docker engine from docker.io", canRunDocker],
  engine: sharedEngine(),
});
