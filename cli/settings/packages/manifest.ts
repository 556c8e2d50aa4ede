// Reads a package's manifest, qi-plugin.json. A package holds only declarations, and no code that Qi runs.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { Refusal } from "../../../proto/sys/errors.ts";
import { parseJson } from "../extensions/json.ts";
import { normalizeName, RESOURCE_KINDS, type Resource, type Scope, SKILL_FILE } from "../extensions/places.ts";
import { validate } from "../file.ts";
import { Version } from "../schema.ts";
import { choice } from "../value-schemas.ts";
import { findPathProblem } from "./tree.ts";

export const MANIFEST = "qi-plugin.json";
/** A manifest with one of these keys is refused, because they would declare code or permissions. */
const FORBIDDEN_KEYS = ["main", "module", "bin", "scripts", "capabilities", "authority", "hooks"];
const MAX_RESOURCES = 1000;

export const PackageId: z.ZodString = z
  .string()
  .regex(/^[@a-z0-9][\w./-]{0,127}$/i, "must be up to 128 letters, digits and _./-");
const ManifestFile = z.object({
  schemaVersion: Version,
  id: PackageId,
  version: z.string().regex(/^[\w.+-]{1,64}$/, "must be a version such as 1.0.0"),
  resources: z
    .array(
      z.object({
        kind: choice(RESOURCE_KINDS),
        id: z.string().transform(normalizeName).pipe(z.string().min(1)),
        path: z
          .string()
          .transform((path) => path.replace(/^\.\/|\/$/g, ""))
          .refine((path) => path === "." || !findPathProblem(path), "must be a path inside the package"),
      }),
    )
    .min(1)
    .max(MAX_RESOURCES),
});
export type Manifest = z.infer<typeof ManifestFile>;

export function parseManifest(text: string, path: string): Manifest {
  const data = parseJson(text, path);
  const manifest = validate(ManifestFile, data, path);
  const keys = [data, ...(data as Manifest).resources].flatMap((each) => Object.keys(each as object));
  const forbidden = keys.find((key) => FORBIDDEN_KEYS.includes(key.toLowerCase()));
  if (forbidden)
    throw new Refusal(
      `${path} has the key ${forbidden}. A package runs no code and grants nothing, so its author must remove that.`,
    );
  const names = manifest.resources.map(({ kind, id }) => `${kind} ${id}`);
  const duplicate = names.find((name, index) => names.indexOf(name) < index);
  if (duplicate) throw new Refusal(`${path} has ${duplicate} twice. Its author must rename one.`);
  return manifest;
}

export function listManifestResources(directory: string, { id, resources }: Manifest, scope: Scope): Resource[] {
  return resources.map(({ kind, id: name, path: given }) => {
    const path = findResourceFile(kind, join(directory, given));
    if (!path)
      throw new Refusal(
        `${MANIFEST} names ${given}, and the package has no such ${kind === "skills" ? "skill" : "file"}.`,
      );
    return { kind, name, scope, package: id, path };
  });
}

/** A manifest may name a skill by its folder. Returns undefined if there is no such file. */
function findResourceFile(kind: Resource["kind"], path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFile()) return path;
  if (kind !== "skills" || !stats?.isDirectory()) return undefined;
  const skillFile = readdirSync(path).find((each) => SKILL_FILE.test(each));
  return skillFile && join(path, skillFile);
}
