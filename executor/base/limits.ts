// The executor's limits on size and time.
import { overridable } from "../../proto/sys/failpoints.ts";

const KIB = 1024;
const MIB: number = 1024 * KIB;

/** A job may start on the main thread if its input is at most this large, and has this long there (see jobs/run.ts). */
export const MAX_INLINE_JOB_BYTES: number = MIB;
export const INLINE_JOB_MS = 15;
/** Searching or trimming a text of this size takes a few milliseconds. */
export const QUICK_TEXT_BYTES: number = 64 * KIB;
export const JOB_HEAP_MIB = 2048;

/** The maximum output of one `read` call. */
export const MAX_READ_LINES = 2000;
export const MAX_READ_BYTES: number = 48 * KIB;
/** The largest file that `write`, `edit` and `remove` accept. */
export const MAX_EDIT_BYTES: number = 64 * MIB;
export const EDIT_TIMEOUT_MS = 60_000;
/** How many files one `apply_patch` call may name, and how large they may be together. */
export const MAX_PATCH_FILES = 200;
export const MAX_PATCHED_BYTES: number = 256 * MIB;
/** The largest file whose changes are shown as a diff, and the maximum length of that diff. */
export const MAX_DIFF_FILE_BYTES: number = MIB;
export const MAX_DIFF_CHARS = 8000;
export const DIFF_TIMEOUT_MS = 5000;

/** How many lines `grep` and `find` return, and how much of each matching line. */
export const MAX_MATCHES = 200;
export const MAX_MATCH_COLUMNS = 300;
export const MAX_CONTEXT_LINES = 100;
/** How many of the files and directories that a search skips are noted, to explain why it found nothing. */
export const MAX_LOGGED_SKIPS = 500;
export const SEARCH_TIMEOUT_MS = 60_000;
export const MAX_GLOB_CHARS = 4096;

/** How much of a command's output the model sees. */
export const OUTPUT_HEAD_CHARS = 6000;
export const OUTPUT_TAIL_CHARS = 10_000;
export const INLINE_OUTPUT_CHARS: number = OUTPUT_HEAD_CHARS + OUTPUT_TAIL_CHARS;
/** How much of a command's output is saved as an artifact. */
export const ARTIFACT_HEAD_BYTES: number = 7 * MIB;
export const ARTIFACT_TAIL_BYTES: number = MIB;
/** The time limit of each pass over that output: finding secrets, masking them, and trimming. */
export const OUTPUT_TIMEOUT_MS = 60_000;

/** Linux limits a single argument to 128 KiB. */
export const MAX_COMMAND_BYTES: number = 120 * KIB;
export const DEFAULT_COMMAND_TIMEOUT_MS = 120_000;
export const DEFAULT_CHECK_TIMEOUT_MS = 1_800_000;
export const MAX_TIMEOUT_MS = 3_600_000;
/** The longest delay that `setTimeout` accepts. */
export const FOREVER_MS: number = 2 ** 31 - 1;
/** The grace period between SIGTERM and SIGKILL, and how long Qi then waits for the command to exit. */
export const STOP_GRACE_MS = 1500;
export const KILL_CONFIRM_MS = 5000;

/**
 * With less than LOW_DISK_BYTES free, a sandbox's /tmp may hold no more than is free, unless it holds at most
 * MIN_GUARDED_TMP_BYTES.
 */
export const LOW_DISK_BYTES: number = 1024 * MIB;
export const MIN_GUARDED_TMP_BYTES: number = 16 * MIB;

/** Background tasks: how many may run per Session, for how long, and how much unread output each one buffers. */
export const MAX_RUNNING_TASKS = 16;
export const TASK_LIFETIME_MS: number = 8 * 3_600_000;
export const TASK_LOG_BYTES: number = MIB;
export const TERMINAL_COLUMNS = 200;
export const TERMINAL_ROWS = 50;
/** A pseudo-terminal truncates longer input lines. */
export const MAX_INPUT_LINE_BYTES = 4000;
/** Waiting on a task without a pattern ends after QUIET_MS with no output, or after MAX_QUIET_WAIT_MS at most. */
export const QUIET_MS = 400;
export const MAX_QUIET_WAIT_MS = 3000;
export const DEFAULT_WAIT_MS = 30_000;
export const MATCH_TIMEOUT_MS = 1000;
/** How often Qi checks that the mounts on a task's protected paths are still in place. */
export const MOUNT_CHECK_MS = 500;

/** How often Qi polls for the ports that a Session's tasks listen on, and how many of those it forwards. */
export const PORT_CHECK_MS = 500;
export const MAX_FORWARDED_PORTS = 64;

/** Limits on the search for secrets: in a sensitive file, in git-ignored files, and in git history. */
export const MAX_SECRET_FILE_BYTES: number = MIB;
/** A sensitive file over MAX_SECRET_FILE_BYTES is searched only for values that are named as secrets, up to this size. */
export const MAX_LARGE_SECRET_FILE_BYTES: number = 16 * MIB;
export const MAX_IGNORED_FILES = 1000;
export const MAX_IGNORED_FILE_BYTES: number = 64 * KIB;
export const MAX_HISTORY_COMMITS = 10_000;

export const MAX_CHECKS = 32;
/** How much of one run's output, and of its report files together, is read for the tests' results. */
export const MAX_REPORT_BYTES: number = 64 * MIB;
/** A shell command's output is searched for tests only if it is at most this large. */
export const MAX_SHELL_TEST_BYTES: number = MIB;
export const REPORT_TIMEOUT_MS = 120_000;
/**
 * How many tests Qi names in one list, such as that of the tests that a Run has broken, and how long each name may be.
 */
export const MAX_LISTED_TESTS = 1000;
export const MAX_TEST_NAME_CHARS = 300;
/** A result that depends on more files than this, beside those of its snapshot, is not kept. */
export const MAX_STAMPED_FILES = 500_000;
/** How many results of checks a project keeps as baselines, and for how long one counts. */
export const MAX_KNOWN_RESULTS = 200;
export const KNOWN_RESULT_LIFETIME_MS: number = 7 * 24 * 3_600_000;
/** A snapshot has only the size and time of a larger file, unless git's index has its current digest. */
export const MAX_DIGESTED_BYTES: number = 32 * MIB;
/** A larger file is not searched for inline tests, settings or comments that silence a linter. */
export const MAX_MIXED_FILE_BYTES: number = 4 * MIB;
/** The largest project manifest (such as package.json), config file or list of file names that is read into memory. */
export const MAX_SMALL_FILE_BYTES: number = 4 * MIB;

/** The time limit of each git command with which the executor reads the user's repository. */
export const GIT_READ_TIMEOUT_MS = 60_000;

/** A larger file is backed up for undo as a plain copy. It is not split into chunks, so it is not deduplicated. */
export const MAX_CHUNKED_BYTES: number = 256 * MIB;
/** The largest file that is shown in a diff or merged line by line in an undo. */
export const MAX_MERGED_BYTES: number = 32 * MIB;
/** Backups for undo must leave this much disk space free. */
export const MIN_FREE_BYTES: number = 64 * MIB;
export const MAX_LISTED_CHANGES = 1000;
/** `qi diff` omits a file's hunks once the whole patch is this long, or if the file has this many changed lines. */
export const MAX_PATCH_CHARS: number = 16 * MIB;
export const MAX_PATCH_EDITS = 4000;
/** A patch for `git apply` has to fit into one message. */
export const MAX_EXACT_PATCH_BYTES: number = 80 * MIB;

/** How many directories of one tree are searched for secrets before a command, and how many mounts protect them. */
export const MAX_SEARCHED_DIRECTORIES = 200_000;
export const MAX_PROTECTED_PATHS = 1000;
export const MAX_PROXY_CONNECTIONS = 512;
/** How long this machine's resolver may take over a name that an upstream proxy is going to resolve anyway. */
export const PROXIED_LOOKUP_MS = 2000;

/** The fraction of the user's inotify watches that those searches may use, and when an idle tree's are released. */
export const MAX_SHARE_OF_WATCHES = 0.5;
export const WATCH_IDLE_MS: number = 10 * 60_000;
/**
 * How often the inotify queue is drained between searches, and the maximum number of events per drain. If there are
 * more, every directory is rechecked.
 */
export const EVENT_READ_MS = 1000;
export const MAX_EVENTS_AT_ONCE = 100_000;

/** How much of a page `fetch` downloads, and how much of that the model sees per call. */
export const MAX_PAGE_BYTES: number = MIB;
export const PAGE_CHARS = 24_000;
export const MAX_URL_CHARS = 8000;
export const MAX_REDIRECTS = 5;
export const FETCH_TIMEOUT_MS: number = overridable("fetch timeout", 30_000);
/** How long `fetch` may take to save a download to a file, and to convert a page's HTML. */
export const SAVE_TIMEOUT_MS = 300_000;
export const CONVERT_TIMEOUT_MS = 5000;
/** When `fetch` lists a site's pages, it returns this many URLs, from this many sitemaps. */
export const MAX_MAP_URLS = 300;
export const MAX_SITEMAPS = 8;

/** The largest image that is accepted, and the size to which it is scaled down. IMAGE_BYTES is 5 MiB in base64. */
export const MAX_IMAGE_BYTES: number = 64 * MIB;
export const MAX_IMAGE_PIXELS = 100_000_000;
export const IMAGE_EDGE_PX = 2000;
export const IMAGE_BYTES: number = 3.75 * MIB;
/** A longer text is attached as an artifact. */
export const INLINE_ATTACHMENT_BYTES: number = 256 * KIB;

/** The largest file whose syntax is checked after a change, and how long the check may take. */
export const MAX_SYNTAX_BYTES: number = 2 * MIB;
export const SYNTAX_TIMEOUT_MS = 2000;

/** The largest PDF, docx or notebook, and the maximum uncompressed size of a docx. */
export const MAX_DOCUMENT_BYTES: number = 64 * MIB;
export const MAX_UNPACKED_BYTES: number = 256 * MIB;
/** The time, memory and output limits of one document conversion, and how many conversions run concurrently. */
export const DOCUMENT_TIMEOUT_MS: number = overridable("document timeout", 30_000);
export const DOCUMENT_MEMORY_BYTES: number = overridable("document memory", 1024 * MIB);
export const MAX_DOCUMENT_CHARS: number = 16 * MIB;
export const MAX_PDF_PAGES = 50;
export const MAX_CELL_OUTPUT_CHARS = 4000;
export const MAX_CONVERSIONS = 2;

/** Limits on the network requests of a page whose scripts `fetch` runs: in total, concurrently, and per request. */
export const MAX_RENDER_REQUESTS = 300;
export const MAX_RENDER_BYTES: number = 64 * MIB;
export const RENDER_REQUESTS_AT_ONCE = 8;
export const MAX_RESOURCE_BYTES: number = 16 * MIB;
export const RENDER_HEAP_BYTES: number = 512 * MIB;
/** A page is captured once it has been idle for RENDER_QUIET_MS, or after RENDER_WAIT_MS at most. */
export const RENDER_QUIET_MS = 1000;
export const RENDER_WAIT_MS = 15_000;

export const MAX_SKILL_FILES = 2048;
export const MAX_SKILL_DEPTH = 16;
export const MAX_SKILL_BYTES: number = 64 * MIB;
/** The largest file of a skill that the model is given as text. */
export const MAX_SKILL_TEXT_BYTES: number = 256 * 1024;

/** How long a `codeact` program may run, excluding the time that it waits for tool calls. */
export const PROGRAM_TIME_MS = 30_000;
export const PROGRAM_HEAP_MIB = 256;

/** The timeout is long, because an MCP server is often downloaded on its first start. */
export const MCP_START_MS = 120_000;
/**
 * How long a server that has started, and has rejected `initialize`, has to answer `server/discover`, with which newer
 * revisions of MCP open.
 */
export const MCP_DISCOVER_MS = 10_000;
export const MCP_CALL_MS = 120_000;
export const MCP_LOGIN_MS = 300_000;
/** The longest message from an MCP server, and the longest from a `codeact` program. */
export const MAX_MCP_MESSAGE_BYTES: number = 32 * MIB;
export const MAX_PIPED_LINE_BYTES: number = 32 * MIB;
/** How many tools, prompts and resources one server may list. */
export const MAX_MCP_ITEMS = 5000;

/** Progress is reported only for a backup or a restore of at least this size. */
export const MIN_FILES_FOR_PROGRESS = 500;
export const MIN_BYTES_FOR_PROGRESS: number = 256 * 1024 * 1024;
