//! Scalars that each iteration hands to the next.
//!
//! ```text
//! p[i] = q[i] + last; last = q[i];   =>   for l in vector { window[8 + l] = q[i]; }
//!                                         for l in vector { p[i] = q[i] + window[7 + l]; }
//!                                         for l in vector { window[l] = window[8 + l]; }
//! ```
//!
//! The window holds this strip's values after the last one's, so reading it one lane back gives each
//! iteration what the one before left. It lives in registers, where that read is a shuffle.

use super::body::{Action, Body, Cell, Step};

#[derive(Clone)]
pub(super) struct Carried {
    pub cell: Cell,
    pub route: Route,
}

/// Which iteration receives what one hands on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// The next.
    NextLane,
    /// The one in the same lane of the next strip.
    SameLane,
}

impl Body {
    /// Adds the steps that take `cell` along `route`, and gives its position among those carried.
    pub fn carry(&mut self, cell: Cell, route: Route) -> usize {
        let at = self.carried.len();
        (self.steps).insert(0, Step::always(Action::Receive(at, cell.before.clone())));
        (self.steps).push(Step::always(Action::Pass(at, cell.after.clone())));
        self.carried.push(Carried { cell, route });
        at
    }

    /// Has each cell that is left go to the next lane.
    pub fn carry_the_rest(&mut self) {
        for cell in std::mem::take(&mut self.cells) {
            self.carry(cell, Route::NextLane);
        }
        self.prune();
    }
}
