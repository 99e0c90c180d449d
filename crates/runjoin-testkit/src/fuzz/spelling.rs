//! Cases whose text keys are spelled in several ways, for `trim`, `ignore_case` and `key_type`.

use arrow_schema::{DataType, Field};
use runjoin::{JoinKind, JoinOptions, KeyType, Side, Sides};

use super::case::{Case, with_payload};
use crate::Value;
use crate::generate::{Gen, run_end_encoded};
use crate::updated;

/// A case on one key. A side has text, or integers where a key type lets them compare with text.
pub fn case(random: &mut Gen) -> Case {
    let options = updated! {
        kind: random.pick(JoinKind::ALL),
        nulls_equal: random.one_in(3),
        trim: random.one_in(2),
        ignore_case: random.one_in(2),
        key_type: random.pick(&[KeyType::Auto, KeyType::Auto, KeyType::Text, KeyType::Int, KeyType::Decimal]),
        ..JoinOptions::on(["k0"])
    };
    let reads_numbers = matches!(options.key_type, KeyType::Int | KeyType::Decimal);
    // A full join has no one column for both integers and text.
    let may_differ = options.key_type != KeyType::Auto && options.kind != JoinKind::Full;
    let tables = Sides::from_fn(|side| {
        // Key order is that of written integers even where they compare as text, which the oracle does not know.
        let is_written = (side == Side::Right) == (options.kind == JoinKind::Right);
        let has_integers = may_differ && (reads_numbers || !is_written) && random.one_in(3);
        let values =
            if has_integers { DataType::Int32 } else { random.pick(&[DataType::Utf8, DataType::Utf8View]) };
        let coded = DataType::Dictionary(DataType::Int16.into(), values.clone().into());
        let data_type = random.pick(&[values.clone(), coded, run_end_encoded(DataType::Int32, values)]);
        let mut keys = Vec::new();
        for _ in 0..random.pick(&[2, 10, 30]) {
            let number = random.below(14) as i32 - 2;
            let text = match random.below(3) {
                0 if reads_numbers => format!("{number:03}"),
                _ if reads_numbers => number.to_string(),
                0 => number.to_string(),
                _ => random.pick(&["", "a", "A", "ab", "aB", "a b", "é", "É", "B"]).to_owned(),
            };
            let spaces = if reads_numbers && !options.trim { &[""][..] } else { &["", "", " ", "\t "] };
            let key = match () {
                () if random.one_in(10) => Value::Null,
                () if has_integers => Value::int(number),
                () => Value::text(&[random.pick(spaces), &text, random.pick(spaces)].concat()),
            };
            keys.extend(vec![vec![key]; random.pick(&[1, 1, 3])]);
        }
        if random.one_in(3) {
            keys.sort_by_key(|key| key[0].key());
        }
        with_payload(random, side, vec![Field::new("k0", data_type, true)], &keys)
    });
    Case { tables, options }
}

/// A key as `options` have it compared. Under any of these options, it must be one that [`case`] makes.
pub fn compared(key: &Value, options: &JoinOptions) -> Value {
    if !options.trim && !options.ignore_case && options.key_type == KeyType::Auto {
        return key.clone();
    }
    let text = match key {
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Exact(number) => number.to_string(),
        other => return other.clone(),
    };
    let text = if options.trim { text.trim() } else { &text };
    match options.key_type {
        KeyType::Int | KeyType::Decimal => Value::int(text.parse::<i32>().expect("the text is an integer")),
        _ if options.ignore_case => Value::text(&text.to_lowercase()),
        _ => Value::text(text),
    }
}
