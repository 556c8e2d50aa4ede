// Declares `qi install`. The handlers are loaded lazily, to keep start-up fast.
import { type CommandGroup, loadLazily } from "../command-group.ts";
import { scopeOption } from "../shared-options.ts";

const load = (): Promise<typeof import("./handlers.ts")> => import("./handlers.ts");

export function declareInstallCommands(qi: CommandGroup): void {
  const install = qi
    .add(
      "install [source]",
      "install npm:NAME@VERSION, git:URL#COMMIT or local:PATH; alone, what the locks name",
      loadLazily(load, (handlers) => handlers.installCommand),
    )
    .addOption(scopeOption("yours, or this project's, with a lock in .qi (default for a new one: user)"))
    .option("-y, --yes", "do not ask");
  const packages = qi.toGroup(install);
  packages.add(
    "list",
    "list the packages",
    loadLazily(load, (handlers) => handlers.listPackagesCommand),
  );
  packages.add(
    "update [id]",
    "fetch one, or all, again as they were asked for",
    loadLazily(load, (handlers) => handlers.updateCommand),
  );
  packages.add(
    "remove <id>",
    "remove one",
    loadLazily(load, (handlers) => handlers.removeCommand),
  );
}
