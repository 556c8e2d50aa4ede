import { contract } from "../e2e/sandbox/contract.ts";
import { sharedEngine } from "../support/docker.ts";
import { canRunDocker } from "../support/engine.ts";

contract({
  name: "docker",
  needs: ["root, to start a Docker engine from docker.io", canRunDocker],
  engine: sharedEngine(),
});
