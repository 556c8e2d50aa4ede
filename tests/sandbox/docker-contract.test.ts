import { sharedEngine } from "../support/docker.ts";
import { canRunDocker } from "../support/engine.ts";
import { contract } from "./contract.ts";

contract({
  name: "docker",
  needs: ["root, to start a Docker engine from docker.io", canRunDocker],
  engine: sharedEngine(),
});
