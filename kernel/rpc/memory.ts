// The kernel's methods for the memories that outlast a Session.
import type { KernelServiceImplementation, MemoryQuery } from "../../proto/gen/qi/v1/kernel.ts";
import { required } from "../../proto/sys/errors.ts";
import { projectName } from "../../proto/sys/paths.ts";
import { changeMemory, listMemories } from "../recall/memory.ts";
import type { MemoryOwner } from "../recall/memory-log.ts";
import type { Kernel } from "../run/kernel.ts";

export function memoryMethods({
  home,
  sessions,
}: Kernel): Pick<KernelServiceImplementation, "listMemories" | "changeMemory"> {
  const ownerOf = ({ workspace, session }: MemoryQuery): MemoryOwner => {
    const { project, id } = session ? sessions.requireActive(session) : { project: projectName(workspace), id: "" };
    return { home, project, id };
  };
  return {
    listMemories: async (query) => ({ memories: await listMemories(ownerOf(query)) }),
    changeMemory: async (change) => changeMemory(ownerOf(required(change.place, "place")), change),
  };
}
