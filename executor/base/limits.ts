// The executor's limits on size and time.
import { overridable } from "../../proto/sys/failpoints.ts";

const KIB = 1024;
const MIB: number = 1024 * KIB;

/** The most that one `read` returns. */
export const MAX_READ_LINES = 2000;
export const MAX_READ_BYTES: number = 48 * KIB;
/** The largest file that `write`, `edit` and `remove` take. */
export const MAX_EDIT_BYTES: number = 64 * MIB;
/** The largest file whose changes are shown as a diff, and the most that is shown. */
export const MAX_DIFF_FILE_BYTES: number = MIB;
export const MAX_DIFF_CHARS = 8000;

/** How many lines `grep` and `find` return, and how much of each matching line. */
export const MAX_MATCHES = 200;
export const MAX_MATCH_COLUMNS = 300;
export const SEARCH_TIMEOUT_MS = 60_000;

/** How much of a command's output the model sees. */
export const OUTPUT_HEAD_CHARS = 6000;
export const OUTPUT_TAIL_CHARS = 10_000;
export const INLINE_OUTPUT_CHARS: number = OUTPUT_HEAD_CHARS + OUTPUT_TAIL_CHARS;
/** How much of a command's output is kept as an artifact. */
export const ARTIFACT_HEAD_BYTES: number = 7 * MIB;
export const ARTIFACT_TAIL_BYTES: number = MIB;

/** Linux passes no single argument longer than 128 KiB. */
export const MAX_COMMAND_BYTES: number = 120 * KIB;
export const DEFAULT_COMMAND_TIMEOUT_MS = 120_000;
export const DEFAULT_CHECK_TIMEOUT_MS = 1_800_000;
export const MAX_TIMEOUT_MS = 3_600_000;
/** The longest that a timer can wait. */
export const FOREVER_MS: number = 2 ** 31 - 1;
/** How long a command has from SIGTERM to SIGKILL, and how long Qi then waits to see that it has stopped. */
export const STOP_GRACE_MS = 1500;
export const KILL_CONFIRM_MS = 5000;

/** Tasks: how many of a Session's may run, for how long, and how much unread output each keeps. */
export const MAX_RUNNING_TASKS = 16;
export const TASK_LIFETIME_MS: number = 8 * 3_600_000;
export const TASK_LOG_BYTES: number = MIB;
export const TERMINAL_COLUMNS = 200;
export const TERMINAL_ROWS = 50;
/** A terminal drops the rest of a longer line. */
export const MAX_INPUT_LINE_BYTES = 4000;
/** A wait with no pattern ends once the output has paused for QUIET_MS, or else after MAX_QUIET_WAIT_MS. */
export const QUIET_MS = 400;
export const MAX_QUIET_WAIT_MS = 3000;
export const DEFAULT_WAIT_MS = 30_000;
export const MATCH_TIMEOUT_MS = 1000;
/** How often Qi checks that the mounts on a task's protected paths are still in place. */
export const MOUNT_CHECK_MS = 500;

/** How often a Session's tasks are asked which ports they listen on, and how many of those are forwarded. */
export const PORT_CHECK_MS = 500;
export const MAX_FORWARDED_PORTS = 64;

/** How much is read in the search for secrets: of a sensitive file, of ignored files, and of git's history. */
export const MAX_SECRET_FILE_BYTES: number = MIB;
export const MAX_IGNORED_FILES = 1000;
export const MAX_IGNORED_FILE_BYTES: number = 64 * KIB;
export const MAX_HISTORY_COMMITS = 10_000;

export const MAX_CHECKS = 32;
export const MAX_MANIFEST_BYTES: number = 4 * MIB;

/** The time limit of each git command with which the executor reads the user's repository. */
export const GIT_READ_TIMEOUT_MS = 60_000;

/** A larger original is kept as a whole file, and shares no storage with its other versions. */
export const MAX_CHUNKED_BYTES: number = 256 * MIB;
/** The largest file that a diff shows, and whose lines an undo merges. */
export const MAX_MERGED_BYTES: number = 32 * MIB;
/** Keeping originals leaves this much of the disk free. */
export const MIN_FREE_BYTES: number = 64 * MIB;
export const MAX_LISTED_CHANGES = 1000;
/** `qi diff` only names a file once the whole patch is this long, or if the file has this many changed lines. */
export const MAX_PATCH_CHARS: number = 16 * MIB;
export const MAX_PATCH_EDITS = 4000;

/** How many directories of one tree are searched for secrets before a command, and how many mounts protect them. */
export const MAX_SEARCHED_DIRECTORIES = 200_000;
export const MAX_PROTECTED_PATHS = 1000;
export const MAX_PROXY_CONNECTIONS = 512;

/** The part of the user's inotify watches that those searches may hold, and how long an unused tree keeps its own. */
export const MAX_SHARE_OF_WATCHES = 0.5;
export const WATCH_IDLE_MS: number = 10 * 60_000;
/** How often inotify is read between searches, and how many events at once. After more, every directory is checked. */
export const EVENT_READ_MS = 1000;
export const MAX_EVENTS_AT_ONCE = 100_000;

/** What `fetch` takes of a page, and how much of that the model sees at once. */
export const MAX_PAGE_BYTES: number = MIB;
export const PAGE_CHARS = 24_000;
export const MAX_URL_CHARS = 8000;
export const MAX_REDIRECTS = 5;
export const FETCH_TIMEOUT_MS: number = overridable("fetch timeout", 30_000);
export const SAVE_TIMEOUT_MS = 300_000;
export const CONVERT_TIMEOUT_MS = 5000;
export const MAX_MAP_URLS = 300;
export const MAX_SITEMAPS = 8;

/** The largest image that is accepted, and the size to which it is reduced. As base64, IMAGE_BYTES is 5 MiB. */
export const MAX_IMAGE_BYTES: number = 64 * MIB;
export const MAX_IMAGE_PIXELS = 100_000_000;
export const IMAGE_EDGE_PX = 2000;
export const IMAGE_BYTES: number = 3.75 * MIB;
/** A longer text is attached as an artifact. */
export const INLINE_ATTACHMENT_BYTES: number = 256 * KIB;

/** The largest file whose syntax is checked after a change, and how long the check may take. */
export const MAX_SYNTAX_BYTES: number = 2 * MIB;
export const SYNTAX_TIMEOUT_MS = 2000;

/** The largest PDF, docx or notebook, and what a docx may unpack to. */
export const MAX_DOCUMENT_BYTES: number = 64 * MIB;
export const MAX_UNPACKED_BYTES: number = 256 * MIB;
/** The time, memory and output that one conversion may have, and how many run at once. */
export const DOCUMENT_TIMEOUT_MS: number = overridable("document timeout", 30_000);
export const DOCUMENT_MEMORY_BYTES: number = overridable("document memory", 1024 * MIB);
export const MAX_DOCUMENT_CHARS: number = 16 * MIB;
export const MAX_PDF_PAGES = 50;
export const MAX_CELL_OUTPUT_CHARS = 4000;
export const MAX_CONVERSIONS = 2;

/** What a rendered page may ask for: in all, at once, and in one request. */
export const MAX_RENDER_REQUESTS = 300;
export const MAX_RENDER_BYTES: number = 64 * MIB;
export const RENDER_REQUESTS_AT_ONCE = 8;
export const MAX_RESOURCE_BYTES: number = 16 * MIB;
export const RENDER_HEAP_BYTES: number = 512 * MIB;
/** A page is captured once it has been still for RENDER_QUIET_MS, or else after RENDER_WAIT_MS. */
export const RENDER_QUIET_MS = 1000;
export const RENDER_WAIT_MS = 15_000;

export const MAX_SKILL_FILES = 2048;
export const MAX_SKILL_DEPTH = 16;
export const MAX_SKILL_BYTES: number = 64 * MIB;
/** The largest file of a skill that the model is given as text. */
export const MAX_SKILL_TEXT_BYTES: number = 256 * 1024;

/** How long a `codeact` program may run, not counting the calls that it waits for. */
export const PROGRAM_TIME_MS = 30_000;
export const PROGRAM_HEAP_MIB = 256;

/** This is long, because an MCP server's first start often downloads it. */
export const MCP_START_MS = 120_000;
export const MCP_CALL_MS = 120_000;
export const MCP_LOGIN_MS = 300_000;
/** The longest message from a stdio server or a `codeact` program. */
export const MAX_PIPED_LINE_BYTES: number = 32 * MIB;
export const MAX_MCP_ITEMS = 5000;

/** Keeping or restoring less than this is too quick to be worth a report of progress. */
export const MIN_FILES_FOR_PROGRESS = 500;
export const MIN_BYTES_FOR_PROGRESS: number = 256 * 1024 * 1024;
