//! Regions and dependences.
