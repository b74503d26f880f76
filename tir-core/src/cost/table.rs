//! What instructions and caches cost, for each width of vector.
//!
//! Throughputs and latencies are rounded from the uops.info tables: Zen 3 and Skylake for AVX2, Zen 4 and Ice Lake
//! for AVX-512. For NEON they are from LLVM's model of a Neoverse V2, and have not been calibrated. Bandwidths are those of one core that reads an array in order.

use crate::Machine;
use crate::ir::Scalar;

/// The costs of one instruction set. All are in cycles, unless their names say otherwise.
pub(crate) struct Table {
    pub(super) issued_per_cycle: f64,
    /// Of floats or vectors. Scalar integers have a unit for each instruction that is issued.
    pub(super) arithmetic_per_cycle: f64,
    pub(super) loads_per_cycle: f64,
    pub(super) stores_per_cycle: f64,
    pub(super) shuffle: f64,
    /// Moving each lane of a register along, with those of another coming in.
    pub shifted_lanes: f64,
    /// Packing an element, chosen or not, into a temporary.
    pub packed_element: f64,
    /// For each lane of a vector that is loaded, or stored, an element at a time.
    pub(super) gathered_lane: f64,
    pub(super) scattered_lane: f64,
    pub(super) masked_store: f64,
    /// The instructions that multiply a register of 64-bit integers.
    pub(super) long_product: f64,
    /// Those that take masks between the values of an `argmax` and its wider indices, at each step.
    pub(super) mixed_masks: f64,
    /// What masks add to each round of a loop that lanes leave at different times: to blend, and to load.
    pub(super) masked_step: f64,
    pub(super) masked_load: f64,
    /// For each byte of a vector that is divided, or whose root is taken.
    pub(super) divided_byte: f64,
    /// The instructions that count the bits in a register.
    pub(super) counted_bits: f64,
    /// The second-level cache, the last one, and memory.
    pub(super) suppliers: [Supplier; 3],
}

/// What a cache is filled from.
pub(super) struct Supplier {
    pub bytes_per_cycle: f64,
    /// The wait at the start of each run of lines, before the prefetcher has caught on.
    pub jump: f64,
}

const SUPPLIERS: [Supplier; 3] = [
    Supplier {
        bytes_per_cycle: 32.0,
        jump: 1.0,
    },
    Supplier {
        bytes_per_cycle: 16.0,
        jump: 6.0,
    },
    Supplier {
        bytes_per_cycle: 6.0,
        jump: 24.0,
    },
];

const AVX2: Table = Table {
    issued_per_cycle: 5.0,
    arithmetic_per_cycle: 2.0,
    loads_per_cycle: 2.0,
    stores_per_cycle: 1.0,
    shuffle: 1.0,
    shifted_lanes: 1.5,
    packed_element: 0.6,
    gathered_lane: 1.25,
    scattered_lane: 1.5,
    masked_store: 6.0,
    long_product: 6.0,
    mixed_masks: 8.0,
    masked_step: 5.0,
    masked_load: 14.0,
    divided_byte: 0.14,
    counted_bits: 7.0,
    suppliers: SUPPLIERS,
};

const AVX512: Table = Table {
    shifted_lanes: 1.0,
    masked_store: 1.0,
    long_product: 1.0,
    mixed_masks: 0.0,
    masked_step: 0.0,
    masked_load: 0.0,
    divided_byte: 0.12,
    counted_bits: 1.0,
    ..AVX2
};

/// No access is masked, and no instruction gathers.
const NEON: Table = Table {
    issued_per_cycle: 6.0,
    arithmetic_per_cycle: 4.0,
    loads_per_cycle: 3.0,
    stores_per_cycle: 2.0,
    shuffle: 0.4,
    shifted_lanes: 0.5,
    packed_element: 1.5,
    gathered_lane: 1.0,
    scattered_lane: 1.0,
    masked_store: 12.0,
    long_product: 12.0,
    divided_byte: 0.3,
    counted_bits: 2.0,
    ..AVX2
};

/// Cranelift's 128-bit vectors, which have no masked accesses.
const PORTABLE: Table = Table {
    issued_per_cycle: 3.5,
    packed_element: 1.5,
    masked_store: 12.0,
    divided_byte: 0.25,
    ..AVX2
};

impl Table {
    pub const CACHE_LINE: i64 = 64;
    /// Addresses that lie a multiple of this apart compete for the same sets of a cache.
    pub const PAGE: i64 = 4096;
    /// A core's share of the last-level cache, in bytes.
    pub const LAST_CACHE: i64 = 16 << 20;
    /// Cycles of work below which a nest is over before another thread has joined it and returned its lines.
    pub const WORTH_SHARING: f64 = 24_000.0;

    /// The tests and broadcasts before a loop of vectors.
    pub const VECTOR_START: f64 = 4.0;
    /// Finding, and masking or entering, the iterations that whole vectors leave over.
    pub const REMAINDER: f64 = 6.0;
    /// Packing the chosen lanes of a register straight into their array.
    pub const PACKED_VECTOR: f64 = 5.0;
    /// The candidates of an `argmax` from which a branch on a new record is mispredicted seldom enough.
    pub const LONG_SELECTION: i64 = 128;
    /// Finding the lane that wins an `argmax`: three reductions of a register, one after another.
    pub const COMPETITION: f64 = 48.0;

    /// The vector instructions that any of these machines can start in a cycle.
    pub(super) const VECTOR_UNITS: f64 = 2.0;
    /// Entering and leaving a loop.
    pub(super) const LOOP_ENTRY: f64 = 2.0;
    pub const MISPREDICTION: f64 = 16.0;
    /// The share of branches on data that are mispredicted, and of loops of varying length whose end is.
    pub const UNPREDICTABLE: f64 = 0.25;
    /// How much of a chain of dependent instructions overlaps the code after it.
    pub(super) const OVERLAP: f64 = 40.0;
    /// Instructions to start and combine the partial results in the lanes of a reduction.
    pub const HORIZONTAL: f64 = 12.0;
    /// The accumulators that lowering gives a reduction along vectors.
    pub const PARTIAL_RESULTS: f64 = 4.0;
    /// Starting a gather, whatever its lanes, and the wait for its result.
    pub(super) const GATHER: f64 = 4.0;
    pub(super) const GATHER_LATENCY: f64 = 24.0;
    /// What converting to floats and back adds to the wait for a quotient of integers.
    pub(super) const CONVERTED_QUOTIENT: f64 = 24.0;
    /// Taking a lane out of its register for scalar work, and putting it back.
    pub const LANE_ALONE: f64 = 2.0;
    /// A load of parts of several recent stores waits for them to reach the cache, unless so many vectors lie between.
    pub const STRADDLING_LOAD: f64 = 16.0;
    pub const SETTLED_VECTORS: f64 = 4.0;
    /// How much dearer a gather is when its indices are data, or some lanes are off.
    pub(super) const CHECKED_GATHER: f64 = 1.6;
    /// A scalar's load against a vector's: there are three ports for those, and two for these.
    pub(super) const SCALAR_LOAD: f64 = 0.67;
    /// How much longer a loop runs for the slowest of its lanes than for the average one.
    pub(super) const DIVERGENCE: f64 = 1.5;
    /// A scalar division, of floats or of integers, keeps the divider busy for so long.
    pub(super) const SCALAR_DIVISION: f64 = 4.5;

    pub fn of(machine: &Machine) -> &'static Self {
        match machine.vector_bytes {
            64.. => &AVX512,
            32.. => &AVX2,
            _ if machine.is_neon() => &NEON,
            _ => &PORTABLE,
        }
    }
}

/// Operations that cost alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// An addition, a comparison, a choice, a conversion or an operation on bits.
    Simple,
    Multiply,
    /// A quotient of floats, or a square root.
    Divide,
    /// An integer's quotient by a constant, which is a wide product and a few shifts.
    DivideByConstant,
    /// A count of ones or zeros, which vectors may have to look up a nibble at a time.
    CountBits,
    /// A quotient of integers, which vectors take in floats, or one lane at a time if they are of 64 bits.
    DivideIntegers,
    /// A function that lowering writes out as a polynomial.
    Polynomial,
    /// A call, which vectors make once for each lane.
    Call,
    /// A branch on data, which vectors turn into a mask.
    Branch,
}

impl Class {
    pub fn instructions(self) -> f64 {
        match self {
            Self::Simple | Self::Multiply | Self::Divide | Self::Branch | Self::CountBits => 1.0,
            Self::DivideByConstant | Self::DivideIntegers => 4.0,
            Self::Polynomial => 20.0,
            Self::Call => 60.0,
        }
    }

    /// Cycles from its operands to its result.
    pub fn latency(self, ty: Scalar) -> f64 {
        match self {
            Self::Simple if ty.is_float() => 3.0,
            Self::Simple | Self::Branch => 1.0,
            Self::Multiply | Self::CountBits => 4.0,
            Self::DivideByConstant => 6.0,
            Self::Divide | Self::DivideIntegers => 13.0,
            Self::Polynomial | Self::Call => 50.0,
        }
    }
}
