//! Random programs, made of the spellings that the passes look for and of near misses.
//!
//! `TIR_NORMAL_PROGRAMS` says how many to try, and `TIR_NORMAL_SEED` where to start.

use fastrand::Rng;
use tir_testing::setting;

use super::{kernel, runs_alike};

const INTEGERS: [&str; 3] = ["k", "m", "w[1]"];
const FLOATS: [&str; 3] = ["s", "t", "result[0]"];

struct Writer {
    rng: Rng,
    /// The counters and the integer names in scope.
    names: Vec<String>,
    loops: usize,
    fresh: usize,
}

impl Writer {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.rng.usize(..options.len())]
    }

    fn name(&mut self) -> String {
        // The innermost is the likeliest.
        let back = self
            .rng
            .usize(..4)
            .saturating_sub(2)
            .min(self.names.len() - 1);
        self.names[self.names.len() - 1 - back].clone()
    }

    fn integer(&mut self) -> String {
        let name = self.name();
        match self.rng.u8(..14) {
            0..3 => name,
            3..6 => self.pick(&INTEGERS).into(),
            6 => self.pick(&["0", "1", "2", "3", "N", "M", "n"]).into(),
            7 => format!("at[{}] as i64", self.index()),
            8 => format!("({name} as u8 * 100) as i64"),
            9 => format!(
                "({name} {})",
                self.pick(&[">> 1", "& 3", "/ 2", "% M", "<< 62"])
            ),
            10 => format!(
                "(if {} {{ {name} }} else {{ {} }})",
                self.test(),
                self.integer()
            ),
            _ => format!(
                "({} {} {})",
                self.integer(),
                self.pick(&["+", "-", "*"]),
                self.integer()
            ),
        }
    }

    /// A position in `0..N`, as a rule.
    fn index(&mut self) -> String {
        match self.rng.u8(..16) {
            0 => self.integer(),
            1..5 => format!("({} as i64).rem_euclid(N)", self.integer()),
            _ => format!("({}).clamp(0, N - 1)", self.name()),
        }
    }

    fn float(&mut self) -> String {
        match self.rng.u8(..8) {
            0..2 => self.pick(&FLOATS).into(),
            2..5 => format!("{}[{}]", self.pick(&["q", "q", "p"]), self.index()),
            5 => format!("({} as f32)", self.integer()),
            _ => format!(
                "({} {} {})",
                self.float(),
                self.pick(&["+", "*"]),
                self.float()
            ),
        }
    }

    fn test(&mut self) -> String {
        let op = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
        match self.rng.u8(..9) {
            0 => self.pick(&["flag", "done", "!done"]).into(),
            1..3 => format!("{} {op} {}", self.float(), self.float()),
            3 => format!(
                "({} {} {})",
                self.test(),
                self.pick(&["&&", "||"]),
                self.test()
            ),
            4..7 => format!(
                "{} {op} {}",
                self.name(),
                self.pick(&["0", "1", "N - 1", "M"])
            ),
            _ => format!("({}) {op} ({})", self.integer(), self.integer()),
        }
    }

    fn body(&mut self, depth: usize) -> String {
        let scope = self.names.len();
        let count = self.rng.usize(..5).saturating_sub(1).max(1);
        let stmts: Vec<String> = (0..count).map(|_| self.stmt(depth)).collect();
        self.names.truncate(scope);
        stmts.join(" ")
    }

    fn repeat(&mut self, depth: usize) -> String {
        let (i, outer) = (format!("i{}", self.fresh), self.name());
        self.fresh += 1;
        let end = self.pick(&["N", "N", "M", "N - 1", "2", "3"]);
        self.names.push(i.clone());
        self.loops += 1;
        let body = self.body(depth - 1);
        self.loops -= 1;
        self.names.pop();
        let step = self.rng.u8(1..3);
        match self.rng.u8(..10) {
            0 => format!("for {i} in (0..{end}).rev() {{ {body} }}"),
            1 => format!("for {i} in ({outer}).clamp(-2, 9)..{end} {{ {body} }}"),
            2 => format!(
                "let mut {i} = -1; while {i} + {step} < {end} {{ {i} += {step}; {body} }} m += {i};"
            ),
            3 => format!("let mut {i} = {end}; while {i} > 0 {{ {i} -= {step}; {body} }}"),
            4 => format!("for {i} in 0..3i64 {{ w[{i}] += k; {body} }}"),
            _ => format!("for {i} in 0..({end} as i64) {{ {body} }}"),
        }
    }

    fn stmt(&mut self, depth: usize) -> String {
        let (integer, float) = (self.pick(&INTEGERS), self.pick(&FLOATS));
        let beats = self.pick(&["<", "<=", ">", ">="]);
        match self.rng.u8(..if depth == 0 { 17 } else { 27 }) {
            0..2 => format!(
                "{integer} {}= {};",
                self.pick(&["+", "-"]),
                self.pick(&["1", "2", "M"])
            ),
            2..4 => format!("{integer} {}= {};", self.pick(&["", "+"]), self.integer()),
            4..7 => format!("{float} {}= {};", self.pick(&["", "", "+"]), self.float()),
            7..9 => format!(
                "p[{}] {}= {};",
                self.index(),
                self.pick(&["", "+"]),
                self.float()
            ),
            9 => format!("out[{}] = {} as i32;", self.index(), self.integer()),
            10 => format!("done = {};", self.test()),
            11 => {
                let (name, value) = (format!("v{}", self.fresh), self.integer());
                self.fresh += 1;
                self.names.push(name.clone());
                format!("let {name}: i64 = {value};")
            }
            12 => format!(
                "let v = {}; if v {beats} {float} {{ {float} = v; }}",
                self.float()
            ),
            13 => format!(
                "let v = {}; if v {beats} {float} {{ {float} = v; {integer} = {}; }}",
                self.float(),
                self.integer()
            ),
            14 => format!(
                "let v: i64 = {}; if v {beats} {integer} {{ {integer} = v; }}",
                self.integer()
            ),
            15..17 if self.loops > 0 => {
                let jump = self.pick(&["continue", "continue", "break", "return"]);
                format!("if {} {{ {jump}; }}", self.test())
            }
            15..17 => format!("{float} = 0.0;"),
            17..19 => format!("if {} {{ {} }}", self.test(), self.body(depth - 1)),
            19..21 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.test(),
                self.body(depth - 1),
                self.body(depth - 1)
            ),
            _ => self.repeat(depth),
        }
    }
}

#[test]
fn random_programs_keep_their_meaning() {
    let first = setting("TIR_NORMAL_SEED").unwrap_or(0);
    for seed in first..first + setting("TIR_NORMAL_PROGRAMS").unwrap_or(24) {
        let mut writer = Writer {
            rng: Rng::with_seed(seed),
            names: vec!["k".into()],
            loops: 0,
            fresh: 0,
        };
        let (before, nest) = (writer.body(1), writer.repeat(2 + seed as usize % 2));
        let after = [
            "result[1] = s;",
            "result[2] = t;",
            "count[0] = k;",
            "count[1] = m;",
            "count[2] = w[1] + w[2];",
        ];
        let after: String = after.into_iter().filter(|_| writer.rng.bool()).collect();
        let text = kernel(&format!(
            "let (mut k, mut m, mut s, mut t, mut done) = (0i64, 1i64, -0.0f32, 2.0f32, false);
            let mut w = [0i64; 3]; {before} {nest} {after}"
        ));
        if let Err(why) = runs_alike(&text) {
            panic!("seed {seed}: {why}\nfrom:\n{text}");
        }
    }
}
