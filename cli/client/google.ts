// The Google account that this terminal has, for Vertex.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, Refusal } from "../../proto/sys/errors.ts";
import type { Environment } from "../supervisor/home.ts";

export interface GoogleAccount {
  path: string;
  json: string;
  project: string;
}

export function googleAccount(environment: Environment): GoogleAccount | undefined {
  const { GOOGLE_APPLICATION_CREDENTIALS: named, GOOGLE_CLOUD_PROJECT, HOME = "" } = environment;
  const path = named || join(HOME, ".config/gcloud/application_default_credentials.json");
  if (!named && !existsSync(path)) return undefined;
  try {
    const json = new TextDecoder().decode(readFileSync(path));
    const { project_id, quota_project_id } = JSON.parse(json);
    return { path, json, project: String(GOOGLE_CLOUD_PROJECT || project_id || quota_project_id || "") };
  } catch (error) {
    // A parser's message would quote the file.
    throw new Refusal(
      `${path} cannot be read (${codeOf(error) ?? "it is not JSON"}). Point GOOGLE_APPLICATION_CREDENTIALS at a service account's key, or run: gcloud auth application-default login`,
    );
  }
}
