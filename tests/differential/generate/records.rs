//! Arrays and structs that are copied, borrowed, taken apart and changed, often within one statement.
//!
//! In these forms, `@N`, `@A` and `@S` are a number, an array of three and a struct. The same in small letters
//! are places, and `@2` and `@3` are indices below those.

use super::Scope;
use crate::ty::Ty;

/// What a function that has such a nest needs before it.
pub const ITEMS: &str = "#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Key<T>(u8, T);
#[derive(Clone, Copy, PartialEq)]
struct Rec<T> { one: T, tag: u8, row: [T; 3] }
impl<T: Copy> Rec<T> {
    fn of(value: T) -> Self { Self { one: value, tag: 1, row: [value; 3] } }
    fn turned(mut self) -> Self { self.row = [self.row[1], self.row[2], self.one]; self }
    fn replace(&mut self, at: usize, new: T) -> T { let old = self.row[at]; self.row[at] = new; self.tag += 1; old }
}
impl<T: Copy> std::ops::Add for Rec<T> {
    type Output = Self;
    fn add(self, other: Self) -> Self { Self { one: other.row[0], tag: self.tag + other.tag, ..self } }
}
impl<T: Copy> std::ops::AddAssign for Rec<T> {
    fn add_assign(&mut self, other: Self) { self.row[2] = other.one; self.one = other.row[2]; }
}
impl<T> std::ops::Index<usize> for Rec<T> {
    type Output = T;
    fn index(&self, at: usize) -> &T { if at == 0 { &self.one } else { &self.row[at] } }
}
impl<T> std::ops::IndexMut<usize> for Rec<T> {
    fn index_mut(&mut self, at: usize) -> &mut T { &mut self.row[at] }
}
";

/// For each letter, its forms. The first two lead to nothing deeper.
const FORMS: &[(char, &[&str])] = &[
    ('2', &["$(0 1)", "(q & 1)", "(rec.tag as usize % 2)"]),
    ('3', &["$(0 1 2)", "(q % 3)", "(recs[@2].tag as usize % 3)"]),
    ('n', &["row[@3]", "rec.one", "@a[@3]", "@s.one"]),
    ('a', &["row", "rows[@2]", "@s.row"]),
    ('s', &["rec", "recs[@2]"]),
    (
        'N',
        &[
            "@n",
            "$e",
            "@A[@3]",
            "@S.one",
            "@S[q % 3]",
            "(*if $bool { &@n } else { &@n })",
            "({ let new = @N; rec.replace(q % 3, new) })",
            "({ let [.., last] = @A; last })",
            "(@N, @N).$(0 1)",
        ],
    ),
    (
        'A',
        &[
            "@a",
            "@a",
            "[@N, @N, @N]",
            "[@N; 3]",
            "@S.row",
            "(if $bool { @A } else { @A })",
            "@A.map(|it| if $bool { it } else { @N })",
            "(@A, @N).0",
            "({ let copy = @A; @n = @N; copy })",
        ],
    ),
    (
        'S',
        &[
            "@s",
            "@s",
            "Rec::of(@N)",
            "(Rec { row: @A, tag: $u8, one: @N })",
            "(Rec { one: @N, ..@S })",
            "@S.turned()",
            "(@S + @S)",
            "(if $bool { @S } else { @S })",
            "[@S, @S][@2]",
        ],
    ),
];

const STATEMENTS: &[&str] = &[
    "@n = @N;",
    "@a = @A;",
    "@s = @S;",
    "rec += @s;",
    "@s[q % 3] = @N;",
    "if Key(rec.tag & 1, @N) $(< <= > >=) Key(1, @N) { rec.tag += 2; }",
    "(@a, @s) = (@A, @S);",
    "[@n, _, @n] = @A;",
    "rows = [@A, @A];",
    "recs = [@S; 2];",
    "$(row rows recs rec.row).swap(@2, @2);",
    "{ let (new, to) = (@A, &mut @s); to.row = new; to.tag ^= 3; }",
    "{ let Rec { one, row: [first, ..], .. } = &mut @s; std::mem::swap(one, first); }",
    "{ let mut copy = @S; copy.row[@3] = @N; @a = copy.row; }",
    "{ let new = @N; for each in recs.iter_mut() { each.one = each.replace(q % 3, new); } }",
    "for each in rows { @n = each[@3]; }",
    "rec = recs.into_iter().fold(@S, |all, each| all + each.turned());",
    "if (@A, 0) $(== !=) (@A, 0) || @s == @s { rec.tag += 1; }",
];

impl Scope<'_> {
    /// Some such statements, and then stores of all that they leave.
    pub fn records(&self) -> String {
        let ty = self.whole.signature.arrays[3];
        let start = "let mut row: [$t; 3] = [$e, $e, $e]; let mut rec: Rec<$t> = Rec::of($e);\n\
            let (mut rows, mut recs) = ([row; 2], [rec, rec.turned()]);";
        let mut lines = vec![self.fill(start, ty, 0)];
        lines.extend((0..2 + self.below(5)).map(|_| self.composite(self.pick(STATEMENTS), ty, 2)));
        lines.push(
            "if n > 20 { for (k, each) in [row, rows[0], rows[1], rec.row, recs[0].row, recs[1].row, \
             [rec.one, recs[0].one, recs[1].one]].iter().enumerate() { z[3 * k..3 * k + 3].copy_from_slice(each); } }\n\
             seen[7] = rec.tag as u64 + 256 * recs[1].tag as u64;"
                .into(),
        );
        format!("{{\n{}\n}}", lines.join("\n"))
    }

    fn composite(&self, form: &str, ty: Ty, depth: u32) -> String {
        let form = self.fill(form, ty, 0);
        let mut pieces = form.split('@');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (_, forms) = FORMS.iter().find(|(it, _)| piece.starts_with(*it)).unwrap();
            let form = self.pick(if depth == 0 { &forms[..2] } else { forms });
            text = text + &self.composite(form, ty, depth.saturating_sub(1)) + &piece[1..];
        }
        text
    }
}
