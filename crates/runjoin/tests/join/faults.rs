//! Joins that cannot finish: used-up inputs, cancellation, and spill files that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::RecordBatchIterator;
use runjoin::{
    Build, Cancel, Error, Join, JoinKind, JoinOptions, Order, Sides, Strategy, StreamSource, TableSource,
};
use runjoin_testkit::fuzz::{Expected, PLANS, Setup, Table};
use runjoin_testkit::sources::Delivery;
use runjoin_testkit::updated;

use crate::{ints, of_keys};

const LONG_INPUT_BATCHES: usize = 2000;

/// A join whose left input is a long stream, which calls `on_batch` as each batch is read.
fn long_join((strategy, build): (Strategy, Build), mut on_batch: impl FnMut() + Send + 'static) -> Join {
    let batch = Table::of([("k", ints(0..4096))]).batches.remove(0);
    let right = TableSource::from(batch.clone());
    let schema = batch.schema();
    let batches = std::iter::repeat_n(batch, LONG_INPUT_BATCHES).inspect(move |_| on_batch()).map(Ok);
    let left = StreamSource::new(RecordBatchIterator::new(batches, schema));
    let options = updated! { strategy, build, threads: Some(2), ..JoinOptions::on(["k"]) };
    Join::new(Arc::new(left), Arc::new(right), options).unwrap()
}

#[test]
fn a_stream_cannot_be_joined_twice() {
    let case = of_keys(ints([1, 2]), ints([2]), JoinKind::Inner);
    for plan in PLANS {
        let mut setup = Setup::plain(&case, plan, Order::Any);
        setup.deliveries.left = Delivery::Stream;
        let join = setup.join(&case, None).unwrap();
        join.explain().unwrap();
        assert_eq!(join.collect(&Cancel::default()).unwrap().1.output_rows, 1);
        assert!(matches!(join.collect(&Cancel::default()), Err(Error::Usage(_))), "{plan:?}");
        assert!(matches!(join.stream(&Cancel::default()).next(), Some(Err(_))), "{plan:?}");
    }
}

#[test]
fn cancelling_stops_the_reading() {
    for plan in PLANS {
        let (cancel, read) = (Cancel::default(), Arc::new(AtomicUsize::new(0)));
        let (trigger, counter) = (cancel.clone(), read.clone());
        let join = long_join(plan, move || {
            if counter.fetch_add(1, Ordering::Relaxed) == 3 {
                trigger.cancel();
            }
        });
        assert!(matches!(join.collect(&cancel), Err(Error::Cancelled)), "{plan:?}");
        assert!(read.load(Ordering::Relaxed) < 40, "{plan:?}");
    }
}

#[test]
fn dropping_the_output_stops_the_reading() {
    let read = Arc::new(AtomicUsize::new(0));
    let counter = read.clone();
    let join = long_join((Strategy::Hash, Build::Right), move || {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    let mut stream = join.stream(&Cancel::default());
    stream.next().unwrap().unwrap();
    drop((stream, join));
    // The input, which holds the other reference, is dropped when the join has stopped.
    while Arc::strong_count(&read) > 1 {
        std::thread::yield_now();
    }
    assert!(read.load(Ordering::Relaxed) < LONG_INPUT_BATCHES / 2);
}

#[test]
fn dropping_the_output_stops_a_vast_fan_out() {
    let case = of_keys(ints(vec![4; 200_000]), ints(vec![4; 200_000]), JoinKind::Inner);
    for plan in PLANS {
        let mut stream =
            Setup::plain(&case, plan, Order::Any).join(&case, None).unwrap().stream(&Cancel::default());
        assert!(stream.next().unwrap().unwrap().num_rows() > 0);
    }
}

#[test]
fn a_failure_at_any_spill_operation_names_the_folder_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let keys = ints((0..10).map(|row| row * 7 % 10).chain([5; 3]));
    let case = of_keys(keys.clone(), keys, JoinKind::Full);
    for (plan, order) in PLANS.into_iter().zip([Order::Left, Order::Key, Order::Left, Order::Any]) {
        let mut setup = Setup::plain(&case, plan, order);
        setup.deliveries.left = Delivery::Stream;
        setup.deliveries.right = Delivery::Stream;
        setup.options.spill_dir = Some(folder.path().into());
        setup.options.threads = Some(2);
        setup.stress.batch_rows = Some(4);
        setup.stress.working_bytes = Some(1000);
        for operation in 0.. {
            setup.stress.fail_spill_operation = Some(operation);
            let outcome = setup.join(&case, None).unwrap().collect(&Cancel::default());
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
            match outcome {
                Err(Error::Io { message, .. }) => {
                    assert!(message.contains(folder.path().to_str().unwrap()), "{message}")
                }
                Err(other) => panic!("operation {operation} gave {other:?}\n{setup}"),
                Ok((_, report)) => {
                    assert!(operation > 0, "nothing spilled\n{setup}");
                    assert_eq!(report.output_rows, 9 + 4 * 4, "{setup}");
                    break;
                }
            }
        }
    }
}

#[test]
fn a_source_may_claim_any_size() {
    let case = of_keys(ints([2, 1]), ints([1, 3]), JoinKind::Inner);
    let vast = Delivery::File {
        rows: Some(u64::MAX),
        bytes: Some(u64::MAX),
        sorted_by: Vec::new(),
        part_batches: 1,
        skips: false,
    };
    for &order in Order::ALL {
        let mut setup = Setup::plain(&case, (Strategy::Auto, Build::Auto), order);
        setup.deliveries = Sides::from_fn(|_| vast.clone());
        assert_eq!(Expected::of(&case).unwrap().check(&setup), Ok(()));
    }
}
