import { canRunDocker, sharedEngine } from "../support/docker.ts";
import { contract } from "./contract.ts";

contract({ name: "docker", needs: ["root, to start a Docker engine from docker.io", canRunDocker], engine: sharedEngine() });
