//! Loop nests in outline: those of linear algebra and stencils, and random ones.
//!
//! Indentation is nesting. The arrays are those of [`ARRAYS`], `ZERO` and `HALF` are constants of the
//! element type `T`, and a bound is `0`, a size, or a loop variable with perhaps `+1`.

use fastrand::Rng;

/// An array that any nest may use.
pub struct Array {
    pub name: char,
    /// A size for each dimension.
    pub shape: &'static str,
    pub is_written: bool,
}

const fn array(name: char, shape: &'static str, is_written: bool) -> Array {
    Array {
        name,
        shape,
        is_written,
    }
}

pub const ARRAYS: &[Array] = &[
    array('a', "NN", true),
    array('b', "NN", true),
    array('c', "NN", false),
    array('p', "NM", true),
    array('q', "NM", false),
    array('x', "N", true),
    array('y', "N", true),
    array('z', "N", false),
    array('u', "M", true),
    array('w', "M", false),
];

const KNOWN: &[&str] = &[
    // LU, by updates and by dot products.
    "for k in 0..N
       for i in k+1..N
         a[i,k] /= a[k,k]
         for j in k+1..N
           a[i,j] -= a[i,k] * a[k,j]",
    "for i in 0..N
       for j in 0..i
         for k in 0..j
           a[i,j] -= a[i,k] * a[k,j]
         a[i,j] /= a[j,j]
       for j in i..N
         for k in 0..i
           a[i,j] -= a[i,k] * a[k,j]",
    // Cholesky.
    "for i in 0..N
       for j in 0..i
         for k in 0..j
           a[i,j] -= a[i,k] * a[j,k]
         a[i,j] /= a[j,j]
       for k in 0..i
         a[i,i] -= a[i,k] * a[i,k]
       a[i,i] *= HALF",
    // A triangular product in place, and a solve for many right-hand sides.
    "for i in 0..N
       for j in 0..M
         for k in i+1..N
           p[i,j] += c[k,i] * p[k,j]
         p[i,j] *= alpha",
    "for i in 0..N
       for k in 0..i
         for j in 0..N
           b[i,j] -= c[i,k] * b[k,j]
       for j in 0..N
         b[i,j] /= c[i,i]",
    // A triangular solve, in three spellings.
    "for i in 0..N
       x[i] = z[i]
       for j in 0..i
         x[i] -= c[i,j] * x[j]
       x[i] /= c[i,i]",
    "for i in 0..N
       let s: T = (0..i).map(|j| a[i,j] * x[j]).sum()
       x[i] = z[i] - s",
    "for j in 0..N
       x[j] /= c[j,j]
       for i in j+1..N
         x[i] -= c[i,j] * x[j]",
    // Symmetric updates and products.
    "for i in 0..N
       for j in 0..i+1
         a[i,j] *= HALF
       for k in 0..M
         for j in 0..i+1
           a[i,j] += alpha * q[i,k] * q[j,k]",
    "for i in 0..N
       for j in i..N
         a[i,j] = ZERO
         for k in 0..N
           a[i,j] += b[k,i] * b[k,j]
         a[i,j] *= alpha
         a[j,i] = a[i,j]",
    "for i in 0..N
       for j in 0..M
         let mut s = ZERO
         for k in 0..i
           p[k,j] += alpha * q[i,j] * c[i,k]
           s += q[k,j] * c[i,k]
         p[i,j] = p[i,j] + alpha * s",
    // Matrix products.
    "for i in 0..N
       for j in 0..M
         p[i,j] *= HALF
       for k in 0..N
         for j in 0..M
           p[i,j] += alpha * c[i,k] * q[k,j]",
    "for i in 0..N
       for j in 0..N
         let mut s = ZERO
         for k in 0..N
           s += b[i,k] * c[k,j]
         a[i,j] = alpha * s + a[i,j]",
    // Gram-Schmidt.
    "for k in 0..N
       for j in k+1..N
         b[k,j] = ZERO
         for i in 0..N
           b[k,j] += a[i,k] * a[i,j]
         for i in 0..N
           a[i,j] -= a[i,k] * b[k,j]",
    // Shortest paths, and a table over intervals.
    "for k in 0..N
       for i in 0..N
         for j in 0..N
           a[i,j] = a[i,j].min(a[i,k] + a[k,j])",
    "for k in 0..N
       for i in 0..N
         for j in 0..N
           let v = a[i,k] + a[k,j]
           if v < a[i,j] { a[i,j] = v; }",
    "for i in 0..N
       for j in i+1..N
         let mut best = a[i,j-1]
         for k in i+1..j
           best = best.max(a[i,k] + a[k+1,j])
         a[i,j] = best",
    // Sweeps over a matrix that feed vectors.
    "for i in 0..N
       let mut s = ZERO
       for j in 0..M
         s += q[i,j] * w[j]
       for j in 0..M
         u[j] += q[i,j] * s",
    "for i in 0..N
       y[i] = ZERO
       for j in 0..N
         x[j] += z[i] * c[i,j]
         y[i] += c[i,j] * z[j]",
    "for i in 0..N
       for j in 0..N
         a[i,j] += y[i] * z[j]
     for i in 0..N
       for j in 0..N
         x[i] += alpha * a[j,i] * z[j]
     for i in 0..N
       for j in 0..N
         y[i] += a[i,j] * x[j]",
    "for j in 0..M
       u[j] = ZERO
       for i in 0..N
         u[j] += p[i,j]
       u[j] *= HALF
     for i in 0..N
       for j in 0..M
         p[i,j] -= u[j]",
    // Recurrences along one dimension.
    "for j in 0..M
       let mut s = ZERO
       for i in 0..N
         s = HALF * s + q[i,j]
         p[i,j] = s",
    "for i in 0..N
       let mut s = ZERO
       for j in 0..N
         s += c[i,j]
         a[i,j] = a[i-1,j] + s",
    // Neighbouring sweeps: Jacobi, Seidel, and fields on staggered grids.
    "for i in 0..N
       for j in 0..N
         b[i,j] = HALF * (a[i,j-1] + a[i,j+1] + a[i+1,j] - a[i-1,j])
     for i in 0..N
       for j in 0..N
         a[i,j] = HALF * (b[i,j] + b[i,j-1] - b[i+1,j])",
    "for i in 0..N
       for j in 0..N
         a[i,j] = HALF * (a[i-1,j+1] + a[i,j-1] - a[i,j+1] + a[i+1,j])",
    "for i in 0..N
       for j in 0..N
         a[i,j] -= HALF * (b[i,j] - b[i-1,j])
     for i in 0..N
       for j in 0..N
         b[i,j] -= HALF * (a[i+1,j] - a[i,j])",
    "for i in 0..N
       x[i] = y[i-1] + z[i]
     for i in 0..N
       y[i] = x[i] * HALF
     for i in 0..N
       x[i] += y[i+1]",
];

#[derive(Clone)]
pub enum Node {
    Line(String),
    Loop(Loop),
}

#[derive(Clone)]
pub struct Loop {
    pub var: char,
    pub from: String,
    pub to: String,
    pub body: Vec<Node>,
}

/// A known nest, or else a random one. It also says whether any index has an offset.
pub fn draw(rng: &mut Rng) -> (Vec<Node>, bool) {
    if rng.u8(..4) == 0 {
        return (vec![random_loop(&mut Vec::new(), rng)], false);
    }
    let text = KNOWN[rng.usize(..KNOWN.len())];
    // The first line follows the quote, five columns in.
    let text = format!("     {text}");
    let lines: Vec<&str> = text.lines().collect();
    let has_offsets = text.contains("1]") || text.contains("1,");
    (parse(&lines), has_offsets)
}

fn parse(mut lines: &[&str]) -> Vec<Node> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut nodes = Vec::new();
    while let Some((first, rest)) = lines.split_first() {
        let inside = rest.iter().take_while(|line| indent(line) > indent(first));
        let body;
        (body, lines) = rest.split_at(inside.count());
        nodes.push(match first.split_whitespace().collect::<Vec<_>>()[..] {
            ["for", var, "in", range] => {
                let (from, to) = range.split_once("..").unwrap();
                Node::Loop(Loop {
                    var: var.parse().unwrap(),
                    from: from.into(),
                    to: to.into(),
                    body: parse(body),
                })
            }
            _ => Node::Line(first.trim().into()),
        });
    }
    nodes
}

/// A loop of up to three levels, inside the variables of `outer`, each with its size.
fn random_loop(outer: &mut Vec<(char, char)>, rng: &mut Rng) -> Node {
    let var = ['i', 'j', 'k'][outer.len()];
    let size = if !outer.is_empty() && rng.u8(..4) == 0 {
        'M'
    } else {
        'N'
    };
    outer.push((var, size));
    let mut body: Vec<Node> = (0..rng.usize(1..=3))
        .map(|_| match outer.len() < 3 && rng.u8(..5) < 3 {
            true => random_loop(outer, rng),
            false => random_update(outer, rng),
        })
        .collect();
    if outer.len() < 3 && rng.u8(..4) == 0 {
        let Node::Loop(mut sum) = random_loop(outer, rng) else {
            unreachable!()
        };
        outer.push((sum.var, sum.to.parse().unwrap()));
        let term = format!("s += {}", random_element(outer, false, rng));
        outer.pop();
        sum.body
            .insert(rng.usize(..=sum.body.len()), Node::Line(term));
        let store = format!("{} += s", random_element(outer, true, rng));
        let start = Node::Line("let mut s = ZERO".into());
        body.extend([start, Node::Loop(sum), Node::Line(store)]);
    }
    outer.pop();
    Node::Loop(Loop {
        var,
        from: "0".into(),
        to: size.into(),
        body,
    })
}

fn random_update(vars: &[(char, char)], rng: &mut Rng) -> Node {
    let [target, a, b] = [true, false, false].map(|writes| random_element(vars, writes, rng));
    Node::Line(match rng.u8(..6) {
        0 => format!("{target} = {a} + {b}"),
        1 => format!("{target} *= HALF"),
        2 => format!("{target} = {target}.max({a})"),
        3 => format!("{target} -= alpha * {a}"),
        _ => format!("{target} += {a} * {b}"),
    })
}

fn random_element(vars: &[(char, char)], is_target: bool, rng: &mut Rng) -> String {
    let over = |size| -> Vec<char> {
        let vars = vars.iter().filter(|(_, own)| *own == size);
        vars.map(|(var, _)| *var).collect()
    };
    let suits = |array: &&Array| {
        (array.is_written || !is_target) && array.shape.chars().all(|size| !over(size).is_empty())
    };
    let arrays: Vec<&Array> = ARRAYS.iter().filter(suits).collect();
    let array = rng.choice(arrays).unwrap();
    let index = |size| rng.choice(over(size)).unwrap().to_string();
    let indices: Vec<String> = array.shape.chars().map(index).collect();
    format!("{}[{}]", array.name, indices.join(","))
}
