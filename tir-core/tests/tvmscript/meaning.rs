//! What TVM's constructs compute here.

use super::{kernel, read, results};

#[track_caller]
fn gives(body: &str, expected: &[i128]) {
    assert_eq!(
        results(&read(&kernel(body)), expected.len()),
        expected,
        "{body}"
    );
}

#[test]
fn operators_have_pythons_meaning_and_tvms_types() {
    for (expression, value) in [
        ("-i // 2", -4),
        ("-i % 3", 2),
        ("T.truncdiv(-i, 2)", -3),
        ("T.truncmod(-i, 3)", -1),
        ("T.ceildiv(i, 2)", 4),
        ("T.ceildiv(T.int16(32758), T.int16(10))", 3276),
        ("T.ceildiv(T.Cast(\"int16\", i + 32751), T.int16(10))", 3276),
        ("T.ceildiv(T.Cast(\"int16\", i + 32760), 10)", 3277),
        ("T.ceildiv(u, T.uint8(56))", 4),
        ("T.Select(i < 4, F[i, 0], F[1, i - 4])", 7),
        ("T.Select(i == 7, 1, 1 // (i - 7))", 1),
        ("-7 // 2 + 7 % -3 + 2 ** 3", 2),
        ("i + l", 4),
        ("u + 100", 300),
        ("u + T.uint8(100)", 44),
        ("u << 1", 144),
        ("~i & 12 | 1 ^ 2", 11),
        ("0 < i < 7", 0),
        ("not b or i == 7 and l != 0", 1),
        ("i if b else 0", 7),
        ("T.Select(b, l, 0)", -3),
        ("x * 3", 7),
        ("T.Cast(\"int8\", x * 100.0)", 127),
        ("T.max(x, T.float32(\"nan\"))", 2),
        ("T.round(x) + T.nearbyint(x + 1.0)", 6),
        ("T.abs(l) + T.fabs(-x) * 2.0", 8),
        ("T.fmod(x * 3.0, 2.0) * 2.0", 3),
        ("T.exp10(x - 0.5) + T.ldexp(x, 2)", 110),
        ("T.clz(i) + T.clz(l) + T.popcount(i)", 32),
        ("T.isinf(x / 0.0) and not T.isfinite(x / 0.0)", 1),
        ("T.reinterpret(\"int32\", x) >> 30", 1),
        ("T.min_value(\"int8\") + T.max_value(\"uint16\")", 65407),
        ("T.call_pure_extern(\"float32\", \"cbrtf\", x + 24.5)", 3),
        ("x.astype(\"int32\") + F.shape[1] + len(F.shape)", 8),
    ] {
        gives(&format!("A[0] = {expression}"), &[value]);
    }
}

#[test]
fn a_product_with_a_float_zero_is_kept() {
    gives("A[0] = T.isnan(x / 0.0 * 0.0)", &[1]);
}

#[test]
fn plain_assignment_makes_a_mutable_scalar() {
    gives(
        "total = 0\nfor k in range(5):\n    total += k\nA[0] = total",
        &[10],
    );
    gives("p = 1\nq = 2\np, q = q, p\nA[0] = p\nA[1] = q", &[2, 1]);
    gives("p: T.int64\np = l\nq = p\np = 5\nA[0] = q", &[-3]);
    gives(
        "s = T.local_scalar(\"int32\")\ns = 3\ns = s * s\nA[0] = s",
        &[9],
    );
}

#[test]
fn bindings_are_evaluated_once() {
    gives("p: T.let = A[0] + 1\nA[0] = 5\nA[1] = p", &[5, 1]);
    gives("p = T.bind(A[0] + 1)\nA[0] = 5\nA[1] = p", &[5, 1]);
    gives("p = T.meta_var(A[0] + 1)\nA[0] = 5\nA[1] = p", &[5, 6]);
    gives(
        "k = T.int32()\nA[0] = T.Let(k * k, where={k: i + 1})",
        &[64],
    );
}

#[test]
fn loops_take_starts_and_steps() {
    gives(
        "for k in range(1, 6, 2):\n    A[k] = k",
        &[0, 1, 0, 3, 0, 5, 0],
    );
    gives(
        "for k in range(3, -1, -1):\n    A[k] = A[k + 1] + 1",
        &[4, 3, 2, 1, 0],
    );
    gives(
        "for k in T.serial(i - 6, i - 4):\n    A[k] = 1",
        &[0, 1, 1, 0],
    );
    gives(
        "for j, k in T.grid(2, (1, 2)):\n    A[j * 3 + k] = 1",
        &[0, 1, 1, 0, 1, 1],
    );
}

#[test]
fn break_and_continue_skip_the_rest() {
    let body = "for k in range(16):\n    if k == 1:\n        continue\n    elif k == 4:\n        break\n    A[k] = 1";
    gives(body, &[1, 0, 1, 1, 0, 0]);
    let nested = "k = 0\nwhile True:\n    for j in range(9):\n        if j == 2:\n            T.break_loop()\n        A[k] += 1\n    k += 1\n    if k == 3:\n        break";
    gives(nested, &[2, 2, 2, 0]);
}

#[test]
fn threads_are_loops() {
    gives(
        "t = T.launch_thread(\"threadIdx.x\", 3)\nA[t] = t",
        &[0, 1, 2, 0],
    );
    gives(
        "t = T.env_thread(\"blockIdx.x\")\nT.launch_thread(t, 2)\nA[t] = 1",
        &[1, 1, 0],
    );
    gives(
        "with T.launch_thread(\"blockIdx.x\", 2) as t:\n    A[t] += 1\nA[2] += 1",
        &[1, 1, 1],
    );
}

#[test]
fn views_share_memory() {
    gives("G = F.view(16)\nA[0] = G[6]", &[6]);
    gives("G = A.view(-1, 4)\nG[1, 0] = 9", &[0, 0, 0, 0, 9]);
    gives(
        "G = T.decl_buffer((2,), \"int32\", data=A.data, strides=[2], elem_offset=1)\nG[1] = 9",
        &[0, 0, 0, 9],
    );
    gives(
        "p = T.address_of(A[2])\nG = T.decl_buffer(2, \"int32\", data=p)\nG[1] = 9",
        &[0, 0, 0, 9],
    );
    gives(
        "G = T.decl_buffer(1, data=F.access_ptr(\"r\", offset=6))\nA[0] = G[0]",
        &[6],
    );
    gives(
        "T.store(A.data, 1, T.load(\"int32\", A.data, 0) + 4)",
        &[0, 4],
    );
    gives(
        "p = T.allocate([4], \"int32\", \"local\")\nG = T.Buffer(4, \"int32\", data=p)\nG[1] = 3\nA[0] = G[1]",
        &[3],
    );
}

#[test]
fn slices_are_vectors() {
    gives(
        "G = T.decl_buffer(8, \"int32x2\", data=A.data)\nG[1] = G[0] + T.Ramp(5, 1, 2)",
        &[0, 0, 5, 6],
    );
    gives("A[0:4] = T.Ramp(1, 2, 4) + 1", &[2, 4, 6, 8]);
    gives("A[0:4:2] = T.Cast(\"int32x2\", F[1, 0:2])", &[4, 0, 5, 0]);
    gives("A[0:2] = T.Shuffle([T.Ramp(0, 1, 4)], [3, 1])", &[3, 1]);
    gives(
        "T.masked_store(A, T.Broadcast(5, 4), T.Ramp(0, 1, 4), T.Ramp(0, 1, 4) < 3)",
        &[5, 5, 5, 0],
    );
}

#[test]
fn return_leaves_early() {
    gives("A[0] = 1\nif b:\n    return 0\nA[1] = 1", &[1, 0]);
}

#[test]
fn a_loop_with_a_step_may_end_at_the_limit_of_its_type() {
    gives(
        "for k in T.serial(T.int16(0), T.int16(32767), step=T.int16(10000)):\n    A[0] += 1",
        &[4],
    );
    gives(
        "for k in range(0, 2147483647, 1000000000):\n    A[0] += 1",
        &[3],
    );
    for (ends, count, last) in [
        ("0, i + 2147483640, 1000000000", 3, 2_000_000_000),
        ("-2000000000, i + 2000000000, 1000000000", 5, 2_000_000_000),
        (
            "i + 2000000000, -2000000000, -2000000000",
            3,
            -1_999_999_993,
        ),
        ("2000000000, i - 2000000000, 2", 0, 0),
    ] {
        let body = format!("for k in range({ends}):\n    A[0] += 1\n    A[1] = k");
        gives(&body, &[count, last]);
    }
}
