//! The descriptions of the tensor-core intrinsics, for `tensorize`.

/// Each intrinsic's name, and the text of the function that it computes.
pub(crate) fn intrinsics() -> impl Iterator<Item = (String, String)> {
    ["f16", "bf16"].into_iter().flat_map(|ty| {
        let shapes = [(16, 16), (64, 64), (64, 128), (64, 256)];
        let orders = [(false, false), (true, false), (false, true), (true, true)];
        let products = shapes
            .into_iter()
            .flat_map(move |shape| orders.map(|order| product(ty, shape, order)));
        products.chain([false, true].map(|transposed| load(ty, transposed)))
    })
}

/// The name of the product of an `m`×16 and a 16×`n` tile, each of which may be stored transposed.
pub(crate) fn product_name(ty: &str, (m, n): (i64, i64), (a, b): (bool, bool)) -> String {
    let family = if m == 16 { "mma" } else { "wgmma" };
    let (a, b) = (
        if a { "_trans_a" } else { "" },
        if b { "_trans_b" } else { "" },
    );
    format!("{family}_{m}x{n}x16_{ty}{a}{b}")
}

fn product(ty: &str, (m, n): (i64, i64), order: (bool, bool)) -> (String, String) {
    let scope = if m == 16 { "warp" } else { "shared" };
    let (a_shape, a) = if order.0 {
        (format!("16, {m}"), "k, i")
    } else {
        (format!("{m}, 16"), "i, k")
    };
    let (b_shape, b) = if order.1 {
        (format!("{n}, 16"), "j, k")
    } else {
        (format!("16, {n}"), "k, j")
    };
    let text = format!(
        "fn product(
            #[scope(\"{scope}\")] a: &Buffer<{ty}, {a_shape}>,
            #[scope(\"{scope}\")] b: &Buffer<{ty}, {b_shape}>,
            #[scope(\"warp\")] c: &mut Buffer<f32, {m}, {n}>,
        ) {{
            for (i, j, k) in grid({m}, {n}, 16) {{ c[[i, j]] += (a[[{a}]] as f32) * (b[[{b}]] as f32); }}
        }}"
    );
    (product_name(ty, (m, n), order), text)
}

fn load(ty: &str, transposed: bool) -> (String, String) {
    let (suffix, from) = if transposed {
        ("_trans", "j, i")
    } else {
        ("", "i, j")
    };
    let text = format!(
        "fn load(
            #[scope(\"shared\")] tile: &Buffer<{ty}, 16, 16>,
            #[scope(\"warp\")] fragment: &mut Buffer<{ty}, 16, 16>,
        ) {{
            for (i, j) in grid(16, 16) {{ fragment[[i, j]] = tile[[{from}]]; }}
        }}"
    );
    (format!("ldmatrix_16x16_{ty}{suffix}"), text)
}
