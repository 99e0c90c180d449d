//! Recipes of more than two inputs, and columns that are views of others.

use std::sync::Arc;

use arrow_array::{ArrayRef, create_array, record_batch};
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::sink::{InputColumn, Origin, OutputColumns, Recipe};
use runjoin_table::source::{Block, Deferred, Pick};

fn pick(block: Block, rows: &[u32]) -> Pick {
    Pick { block: Arc::new(block), rows: Selection::new(Shape::Indices(rows.to_vec())) }
}

#[test]
fn each_column_comes_from_its_own_input() {
    let expected = record_batch!(
        ("store", Utf8, [Some("Lima"), None, Some("Lima")]),
        ("sale", Int64, [1, 2, 3]),
        ("product", Utf8, ["tea", "tea", "rye"]),
        ("has_store", Boolean, [true, false, true])
    )
    .unwrap();
    let of = |input| Origin::Column(InputColumn { input, column: 0 });
    let picks = [
        pick(Block::new(3, [create_array!(Int64, [1, 2, 3]) as ArrayRef]), &[0, 1, 2]),
        pick(Block::new(2, [create_array!(Utf8, ["rye", "tea"]) as ArrayRef]), &[1, 1, 0]),
        pick(Block::new(1, [create_array!(Utf8, ["Lima"]) as ArrayRef]), &[0, NO_ROW, 0]),
    ];
    let recipe = Recipe {
        layout: OutputColumns::new(expected.schema(), vec![of(2), of(0), of(1), Origin::Mark([0, 2])]).into(),
        picks: picks.map(Some).into(),
        probe: 0,
        batch_bytes: 1 << 20,
        decoding: Arc::default(),
    };
    let mut batches = Vec::new();
    let keep = |batch| {
        batches.push(batch);
        Ok(())
    };
    recipe.slice(1..3).batches(keep).unwrap();
    assert_eq!(batches, [expected.slice(1, 2)]);
}

/// Column `n` has the numbers from `10 * n`.
struct Tens;

impl Deferred for Tens {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        Ok(Arc::new(arrow_array::Int64Array::from_iter_values((0..4).map(|row| 10 * column as i64 + row))))
    }
}

/// Each column is one of some pick's.
struct Views(Vec<Pick>, Vec<(usize, usize)>);

impl Deferred for Views {
    fn decode(&self, _: usize) -> Result<ArrayRef> {
        unreachable!("a view is decoded where it is stored")
    }

    fn view(&self, column: usize) -> Option<(&Pick, usize)> {
        let (pick, column) = self.1[column];
        Some((&self.0[pick], column))
    }
}

fn views(picks: Vec<Pick>, columns: Vec<(usize, usize)>) -> Block {
    Block::deferred(picks[0].rows.len(), Vec::new(), columns.len(), Box::new(Views(picks, columns)))
}

#[test]
fn a_view_of_a_view_knows_where_it_is_stored() {
    let stored = pick(Block::deferred(4, Vec::new(), 2, Box::new(Tens)), &[3, 1, 0]);
    let swapped = pick(views(vec![stored.clone()], vec![(0, 1), (0, 0)]), &[2, 0]);
    let other_rows = Pick { rows: Selection::range(0..2), ..swapped.clone() };
    let outer = pick(views(vec![swapped, other_rows], vec![(0, 0), (0, 1), (1, 1)]), &[1, NO_ROW]);

    let location = outer.locate(0);
    assert!(Arc::ptr_eq(location.block, &stored.block));
    assert_eq!((location.column, location.rows.indices()), (1, &[3, NO_ROW][..]));
    assert_eq!(outer.block.stored::<Tens>(0).map(|(_, column)| column), Some(1));
    assert!(outer.block.are_stored_together(0, 1) && !outer.block.are_stored_together(1, 2));
    assert_eq!(*outer.block.column(0).unwrap().array().unwrap(), *create_array!(Int64, [10, 13]));
}
