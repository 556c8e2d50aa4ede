// What flags and files both choose from. It loads no library, so a command with no file to read starts sooner.

export const CAPABILITIES = ["write", "verify", "network", "execute", "background", "delegate"] as const;
export const MODES = ["ask", "plan", "agent"] as const;
export const SANDBOXES = ["local", "docker", "host"] as const;
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export const MAX_STEPS = 10_000;

export function addressProblem(address: string): string | undefined {
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol))
    return "must be an http or https address, such as http://127.0.0.1:8080/v1";
  const extra = url.username || url.password || url.search || url.hash;
  return extra ? "must hold no password, key or query; name a variable with api_key_env" : undefined;
}
