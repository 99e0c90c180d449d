//! Where rows come from and where they go: the traits that each file format implements.

pub mod output;
pub mod source;
