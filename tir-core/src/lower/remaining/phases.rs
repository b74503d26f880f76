//! Sorts the steps of a strip into phases, each of which runs for all lanes before the next starts.
//!
//! ```text
//! 0: r[i] = p[i];         1 -> 0, one iteration later   =>   phase 0: step 1
//! 1: p[i + 1] = q[i];                                        phase 1: step 0
//! ```
//!
//! No edge goes to an earlier phase, and none joins two lanes of a vector phase. The steps of a cycle
//! share a serial phase. Within a phase they keep their order, so every edge is honoured.

use super::body::{Action, Body};
use super::dependences::Edge;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Vector,
    /// Scans and packs, which take their operands from earlier phases.
    Across,
    Serial,
}

pub(super) struct Phase {
    pub kind: Kind,
    /// In their old order.
    pub steps: Vec<usize>,
    /// Whether it helps to decide if the strip runs at all.
    pub is_probe: bool,
}

/// The edges that lie within a strip.
pub(super) struct Graph {
    pub edges: Vec<Edge>,
    /// For each step, whether a path leads to each other.
    paths: Vec<Vec<bool>>,
}

impl Graph {
    pub fn new(edges: impl IntoIterator<Item = Edge>, steps: usize, width: i64) -> Self {
        let edges = Vec::from_iter(edges.into_iter().filter(|edge| edge.distance < width));
        let mut next = vec![Vec::new(); steps];
        edges.iter().for_each(|edge| next[edge.from].push(edge.to));
        let paths = (0..steps).map(|start| {
            let (mut reached, mut pending) = (vec![false; steps], next[start].clone());
            while let Some(step) = pending.pop() {
                if !std::mem::replace(&mut reached[step], true) {
                    pending.extend(&next[step]);
                }
            }
            reached
        });
        let paths = paths.collect();
        Self { edges, paths }
    }

    pub fn is_in_cycle(&self, step: usize) -> bool {
        self.paths[step][step]
    }

    pub fn share_a_cycle(&self, a: usize, b: usize) -> bool {
        self.paths[a][b] && self.paths[b][a]
    }

    /// The edges between iterations that close a cycle.
    pub fn recurrences(&self) -> impl Iterator<Item = &Edge> {
        let closes = |edge: &&Edge| edge.to <= edge.from && self.paths[edge.to][edge.from];
        self.edges
            .iter()
            .filter(|it| it.distance > 0)
            .filter(closes)
    }

    /// The exits, and all that they wait for.
    pub fn probe(&self, body: &Body) -> Vec<usize> {
        let exits = Vec::from_iter((0..body.steps.len()).filter(|&at| body.steps[at].is_exit()));
        let leads = |&at: &usize| exits.iter().any(|&exit| at == exit || self.paths[at][exit]);
        (0..body.steps.len()).filter(leads).collect()
    }

    pub fn phases(&self, body: &Body) -> Vec<Phase> {
        let count = body.steps.len();
        let kind_of = |at: usize| match body.steps[at].action {
            _ if self.is_in_cycle(at) => Kind::Serial,
            Action::Scan(_) | Action::Pack(_) => Kind::Across,
            _ => Kind::Vector,
        };
        let mut waits = vec![Vec::new(); count];
        self.edges.iter().for_each(|edge| waits[edge.to].push(edge));
        let (mut placed, mut phases) = (vec![None; count], Vec::new());
        for (wanted, is_probe) in [(self.probe(body), true), ((0..count).collect(), false)] {
            // The cycles and other steps form no larger cycle, so some kind always has one ready.
            for kind in [Kind::Vector, Kind::Across, Kind::Serial]
                .into_iter()
                .cycle()
            {
                if wanted.iter().all(|&at| placed[at].is_some()) {
                    break;
                }
                let (phase, mut steps) = (phases.len(), Vec::new());
                loop {
                    let is_met = |edge: &&Edge| match placed[edge.from] {
                        Some(earlier) => {
                            earlier < phase
                                || kind == Kind::Serial
                                || kind == Kind::Vector && edge.distance == 0
                        }
                        None => self.share_a_cycle(edge.from, edge.to),
                    };
                    let group = |at: usize| {
                        (0..count).filter(move |&it| it == at || self.share_a_cycle(at, it))
                    };
                    let is_ready = |&at: &usize| {
                        placed[at].is_none()
                            && kind_of(at) == kind
                            && waits[at].iter().all(is_met)
                            && (kind != Kind::Serial
                                || group(at).all(|it| waits[it].iter().all(is_met)))
                    };
                    let ready = Vec::from_iter(wanted.iter().copied().filter(is_ready));
                    if ready.is_empty() {
                        break;
                    }
                    ready.iter().for_each(|&at| placed[at] = Some(phase));
                    steps.extend(ready);
                }
                steps.sort_unstable();
                phases.extend((!steps.is_empty()).then_some(Phase {
                    kind,
                    steps,
                    is_probe,
                }));
            }
        }
        phases
    }
}
