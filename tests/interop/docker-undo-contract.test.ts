import { sharedEngine } from "../support/docker.ts";
import { canRunDocker } from "../support/engine.ts";
import { contract } from "../undo/contract.ts";

contract({
  sandbox: "docker",
  recorder: "scan",
  needs: ["root, to start a Docker engine from docker.io", canRunDocker],
  engine: sharedEngine(),
});
