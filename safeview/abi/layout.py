"""The 64-bit words that kernels and the host exchange. All text stays on the host."""

MAX_RANK = 32

# A report is what a faulting thread knows. It starts with the launch words, which checked
# functions pass on as a hidden argument. The host fills in those before CALLS.
LOG = 0  # The log's address.
ORIGIN = 1  # Stands for the kernel, label, launch site and viewer names.
OWNER = 2  # The overflow counter of the host thread that launched.
SEQUENCE = 3  # The time of the launch, which orders those of several processes too.
REPEAT = 4  # Orders the launches of one origin.
SIGNAL = 5  # The address of the launch's signal, or 0 if the kernel never waits.
CALLS = 6  # The innermost calls that led here, CALL_BITS each.
POSITION = 7  # The thread's number in its launch.
SPACE = 8  # The index space of for_each: count, start, step, then the extents.
MAX_SPACE_RANK = 8
SITE = SPACE + 3 + MAX_SPACE_RANK  # The site's number, with the array's rank above SITE_BITS.
TAG = SITE + 1  # The array's tag.
MODES = SITE + 2  # Two bits an axis, from `bounds`.
OWN_SHAPE = SITE + 3  # A hash of the array's shape, to compare with an entry's SHAPE.
PAYLOAD, PAYLOAD_WORDS = SITE + 4, 4  # Whatever an optional check wants to tell the host.
AXES = PAYLOAD + PAYLOAD_WORDS  # An index and an extent for each axis.

SITE_BITS = 20
CALL_BITS = 12

# A tag travels in the array's unused `parent` field, so rows and slices inherit it.
ARGUMENT_BITS = 11  # One more than the argument's position if it has a name, or else 0.
ARGUMENT_MASK = (1 << ARGUMENT_BITS) - 1
ALLOWS_NEGATIVE = 1 << ARGUMENT_BITS
NULL = ALLOWS_NEGATIVE << 1
# Only in a report: the thread goes on, if a negative index is all that is wrong.
WARNING = NULL << 1
GOES_ON = WARNING << 1  # Only in a report: it is from an optional check.
# With an optional check, an argument's tag is negative, unlike that of a shared or local array.
IS_ARGUMENT = -(1 << 63)
# The bits between these are shared out among the checks. See `Check.tag_bits`.
CHECK_BITS = ~IS_ARGUMENT & -(GOES_ON << 1)

# An entry of the log counts the threads with one key, and keeps the report of the first.
KEY = 0  # Origin, site, argument and verdict.
THREADS = 1
PRIORITY = 2  # Highest for the earliest launch, and in it for the lowest position.
LOCK = 3
ARRIVAL = 4  # Orders the entries by when they were made.
# A hash of the array's shape. Its lowest bits number the entries of one key, from 1.
SHAPE, SHAPE_NUMBER_MASK = 5, 0xFF
MIXED_SHAPES = SHAPE_NUMBER_MASK  # In the entry that all further shapes share.
PLACE = 6  # The x, y and z of the block, the thread, the grid's size and the block's size.
REPORT = PLACE + 12
ENTRY_WORDS = REPORT + AXES + 2 * MAX_RANK

ORIGIN_BITS = 30
POSITION_BITS = 40
MAX_REPEAT = (1 << 22) - 1

# The log is a header and a hash table of entries.
FLAG = 0  # The address of two words of host memory, which the first faults set.
ARRIVALS = 1
DROPPED = 2  # For each owner, how many threads found the table full.
OWNERS = 1024
TABLE = DROPPED + OWNERS
ENTRY_BITS = 12
ENTRIES = 1 << ENTRY_BITS
LOG_WORDS = TABLE + ENTRIES * ENTRY_WORDS
ERROR_FLAG, WARNING_FLAG = range(2)

# A signal is what the threads of one launch share, so that none waits for a stopped one.
LAST_PROGRESS = 0  # 0 until a thread faults; then the time of that, or of the last wait to end.
GRID_ARRIVALS = 1
SIGNAL_WORDS = 2
