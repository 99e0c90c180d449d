//! What a column's values have in common, and the type that follows from it.

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use runjoin_arrays::text::{self, Moment, NULL_WORDS, Number};

use super::Spelling::{self, *};
use super::spelling::may_have_thousands;

/// Facts that hold for some value of a column, as bits.
mod some {
    pub const FRACTION: u16 = 1;
    pub const BEYOND_I64: u16 = 1 << 1;
    pub const BEYOND_F64: u16 = 1 << 2;
    /// A number that is probably a code: `007`, `+4420`, `1.`.
    pub const CODE: u16 = 1 << 3;
    /// `1E5`, which is a code unless the column has fractions too.
    pub const BARE_EXPONENT: u16 = 1 << 4;
    pub const DATE: u16 = 1 << 5;
    pub const UNZONED: u16 = 1 << 6;
    pub const ZONED: u16 = 1 << 7;
    pub const BEYOND_MICROSECONDS: u16 = 1 << 8;
    pub const BEYOND_NANOSECONDS: u16 = 1 << 9;
    /// A value that had to be rewritten into the standard spelling.
    pub const RESPELLED: u16 = 1 << 10;
}

/// The values of a column that read under one spelling.
#[derive(Clone, Copy, Debug, Default)]
struct Summary {
    values: u64,
    facts: u16,
    whole_digits: i64,
    scale: i64,
}

impl Summary {
    /// Facts that are `known` already need not be found again.
    #[inline(always)]
    fn of_number(text: &[u8], number: &Number, known: u16) -> Self {
        let exponent = i64::from(number.exponent.unwrap_or(0));
        let is_plain = number.fraction.is_empty() && number.exponent.is_none();
        let is_bare = !is_plain && number.fraction.is_empty() && exponent >= 0 && !text.contains(&b'+');
        let is_code = text[0] == b'+' || matches!(number.whole, [b'0', _, ..]) || text.ends_with(b".");
        let beyond_i64 = is_plain
            && number.whole.len() > 18
            && number.scaled(0).and_then(|n| i64::try_from(n.to_i128()?).ok()).is_none();
        let facts = when(!is_plain && !is_bare || text == b"-0", some::FRACTION)
            | when(is_bare, some::BARE_EXPONENT)
            | when(is_code, some::CODE)
            | when(beyond_i64, some::BEYOND_I64)
            | when(known & some::BEYOND_F64 == 0 && !number.survives_as_f64(), some::BEYOND_F64);
        let whole_digits = if number.whole == b"0" { 0 } else { number.whole.len() as i64 };
        Self {
            values: 1,
            facts,
            whole_digits: whole_digits + exponent,
            scale: number.fraction.len() as i64 - exponent,
        }
    }

    #[inline]
    fn of_moment(moment: &Moment) -> Self {
        let facts = match moment.has_time() {
            false => some::DATE,
            true => {
                (if moment.is_zoned() { some::ZONED } else { some::UNZONED })
                    | when(moment.since_epoch(TimeUnit::Microsecond).is_none(), some::BEYOND_MICROSECONDS)
                    | when(moment.since_epoch(TimeUnit::Nanosecond).is_none(), some::BEYOND_NANOSECONDS)
            }
        };
        Self { values: 1, facts, ..Self::default() }
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.facts |= other.facts;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
    }

    fn has(&self, facts: u16) -> bool {
        self.facts & facts != 0
    }

    fn number_type(&self, some_not_finite: bool) -> Option<DataType> {
        if self.has(some::CODE) || self.has(some::BARE_EXPONENT) && !self.has(some::FRACTION) {
            None
        } else if !self.has(some::FRACTION) && !some_not_finite {
            (!self.has(some::BEYOND_I64)).then_some(DataType::Int64)
        } else if !self.has(some::BEYOND_F64) {
            Some(DataType::Float64)
        } else {
            let fits = self.whole_digits + self.scale <= DECIMAL128_MAX_PRECISION.into();
            (fits && !some_not_finite)
                .then_some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.scale as i8))
        }
    }

    fn time_type(&self) -> Option<DataType> {
        let unit = match (self.has(some::BEYOND_MICROSECONDS), self.has(some::BEYOND_NANOSECONDS)) {
            (false, _) => TimeUnit::Microsecond,
            (true, false) => TimeUnit::Nanosecond,
            (true, true) => return None,
        };
        match self.facts & (some::DATE | some::UNZONED | some::ZONED) {
            some::DATE => Some(DataType::Date32),
            some::UNZONED => Some(DataType::Timestamp(unit, None)),
            some::ZONED => Some(DataType::Timestamp(unit, Some("UTC".into()))),
            _ => None,
        }
    }
}

#[inline]
fn when(holds: bool, fact: u16) -> u16 {
    u16::from(holds) * fact
}

/// A bit for the mark between the parts of a date that is written in figures.
fn date_mark(date: &[u8]) -> u8 {
    match date.iter().find(|byte| !byte.is_ascii_digit()) {
        Some(b'/') => 1,
        Some(b'.') => 2,
        _ => 4,
    }
}

/// What has been seen of one column. The order of the values makes no difference.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    values: u64,
    booleans: u64,
    not_finite: u64,
    /// Values that read under no spelling.
    words: u64,
    /// Those of [`NULL_WORDS`] that were seen, as bits. They count as no values.
    null_words: u32,
    /// Integers, which read alike under both spellings of numbers.
    integers: Summary,
    /// The other values, for each of [`Spelling::ALL`].
    spelled: [Summary; 5],
    /// The marks between the parts of dates that read in only one order, as bits.
    decisive_marks: u8,
    /// Those of dates that are one day with the day first and another with the month first.
    doubtful_marks: u8,
    /// Whether some value has spaces around it, or is nothing else.
    is_padded: bool,
    has_nulls: bool,
    /// These stand for null in a file that quotes every field, but not beside nulls that are written as such.
    empty_strings: usize,
}

impl Evidence {
    /// Takes in a value, and what it has for a type: its text without spaces, unless that means null.
    #[inline]
    pub fn add(&mut self, value: Option<&[u8]>, bare: Option<&[u8]>, scratch: &mut Vec<u8>) {
        let Some(value) = value else { return self.has_nulls = true };
        self.empty_strings += usize::from(value.is_empty());
        self.is_padded |= bare.is_none_or(|bare| bare.len() < value.len());
        if let Some(text) = bare {
            self.add_text(text, scratch);
        }
    }

    /// Takes `count` of the empty strings for nulls, whatever else the column holds.
    pub fn excuse_empty_strings(&mut self, count: usize) {
        self.empty_strings = self.empty_strings.saturating_sub(count);
    }

    #[inline]
    fn add_text(&mut self, text: &[u8], scratch: &mut Vec<u8>) {
        self.values += 1;
        match Number::parse(text) {
            Some(number) if number.whole.len() + usize::from(text[0] == b'-') == text.len() => {
                return self.integers.merge(&Summary::of_number(text, &number, self.integers.facts));
            }
            // `1.234` may have a mark between thousands, and `1e3` has no mark at all.
            Some(number) if !number.fraction.is_empty() && !may_have_thousands(&number) => {
                let summary = &mut self.spelled[DecimalPoint as usize];
                return summary.merge(&Summary::of_number(text, &number, summary.facts));
            }
            _ => {}
        }
        match Moment::parse(text) {
            Some(moment) => self.spelled[PlainDate as usize].merge(&Summary::of_moment(&moment)),
            None if text::boolean(text).is_some() => self.booleans += 1,
            None if text::not_finite(text).is_some() => self.not_finite += 1,
            None => self.add_respelled(text, scratch),
        }
    }

    fn add_respelled(&mut self, text: &[u8], scratch: &mut Vec<u8>) {
        let may_mean_null = !text[text.len() - 1].is_ascii_digit();
        if let Some(word) =
            may_mean_null.then(|| NULL_WORDS.iter().position(|word| word.as_bytes() == text)).flatten()
        {
            self.values -= 1;
            return self.null_words |= 1 << word;
        }
        let mut moments = [None; 5];
        let mut is_word = true;
        for spelling in Spelling::ALL {
            let Some(standard) = spelling.standardise(text, scratch) else { continue };
            let summary = if spelling.is_numeric() {
                Number::parse(standard).map(|number| Summary::of_number(standard, &number, 0))
            } else {
                moments[spelling as usize] = Moment::parse(standard);
                moments[spelling as usize].as_ref().map(Summary::of_moment)
            };
            if let Some(mut summary) = summary {
                summary.facts |= when(standard != text, some::RESPELLED);
                self.spelled[spelling as usize].merge(&summary);
                is_word = false;
            }
        }
        self.words += u64::from(is_word);
        match (moments[DayFirst as usize], moments[MonthFirst as usize]) {
            (day_first, month_first) if day_first == month_first => {}
            (Some(_), Some(_)) => self.doubtful_marks |= date_mark(text),
            _ => self.decisive_marks |= date_mark(text),
        }
    }

    /// Whether the column is text whatever else it holds, and whatever words mean null.
    pub fn is_text(&self) -> bool {
        self.words > 0
    }

    /// Takes in what was seen of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.booleans += other.booleans;
        self.not_finite += other.not_finite;
        self.words += other.words;
        self.null_words |= other.null_words;
        self.integers.merge(&other.integers);
        self.spelled.iter_mut().zip(&other.spelled).for_each(|(own, other)| own.merge(other));
        self.decisive_marks |= other.decisive_marks;
        self.doubtful_marks |= other.doubtful_marks;
        self.is_padded |= other.is_padded;
        self.has_nulls |= other.has_nulls;
        self.empty_strings += other.empty_strings;
    }

    fn under(&self, spelling: Spelling) -> Summary {
        let mut summary = self.spelled[spelling as usize];
        if spelling.is_numeric() {
            summary.merge(&self.integers);
        }
        summary
    }

    /// The spellings under which every value reads, words apart.
    fn candidates(&self) -> Vec<Spelling> {
        let spelled = self.values - self.words - self.booleans - self.not_finite;
        Spelling::ALL
            .into_iter()
            .filter(|&spelling| spelled > 0 && self.under(spelling).values == spelled)
            .collect()
    }

    fn reading(&self, table_has_decimal_commas: bool) -> ColumnReading {
        let as_written = !self.under(DecimalPoint).has(some::RESPELLED);
        let only_integers = self.spelled[DecimalComma as usize].values == 0;
        let candidates = self.candidates();
        let spelling = match candidates[..] {
            // `31.03.2024` says nothing of `01/02/2024`, which someone else wrote.
            [order @ (DayFirst | MonthFirst), ..] => {
                (self.doubtful_marks & !self.decisive_marks == 0).then_some(order)
            }
            [only] => Some(only),
            [DecimalPoint, DecimalComma] if only_integers => Some(DecimalPoint),
            // Every mark has three digits after it. Other columns may show which mark is decimal.
            [DecimalPoint, DecimalComma] if as_written => (!table_has_decimal_commas).then_some(DecimalPoint),
            [DecimalPoint, DecimalComma] => table_has_decimal_commas.then_some(DecimalComma),
            _ => None,
        };
        let data_type = match spelling {
            _ if self.is_text() || self.has_nulls && self.empty_strings > 0 => None,
            _ if self.booleans > 0 => (self.booleans == self.values).then_some(DataType::Boolean),
            Some(number) if number.is_numeric() => self.under(number).number_type(self.not_finite > 0),
            Some(date) if self.not_finite == 0 => self.under(date).time_type(),
            _ => None,
        };
        let is_seen = |&(word, _): &(usize, &str)| data_type.is_some() && self.null_words & 1 << word != 0;
        ColumnReading {
            null_words: NULL_WORDS.into_iter().enumerate().filter(is_seen).map(|(_, word)| word).collect(),
            data_type: data_type.filter(|_| self.null_words == 0).unwrap_or(DataType::Utf8),
            spelling: spelling.filter(|&spelling| self.under(spelling).has(some::RESPELLED)),
            ambiguous: candidates.first().copied().filter(|_| spelling.is_none() && !self.is_text()),
            is_padded: self.is_padded,
        }
    }
}

/// How to read a column.
#[derive(Clone, Debug)]
pub struct ColumnReading {
    /// The type that holds every value exactly.
    pub data_type: DataType,
    /// The spelling of its numbers or dates, unless it is the standard one or cannot be told.
    pub spelling: Option<Spelling>,
    /// One of two spellings that both fit and disagree.
    pub ambiguous: Option<Spelling>,
    /// Whether spaces must be dropped before its values read as the type.
    pub is_padded: bool,
    /// The words such as `NA` that alone keep it from having a type.
    pub null_words: Vec<&'static str>,
}

impl ColumnReading {
    /// That of a column whose values have not been looked at.
    pub const TEXT: Self = Self {
        data_type: DataType::Utf8,
        spelling: None,
        ambiguous: None,
        is_padded: false,
        null_words: Vec::new(),
    };
}

/// How to read each column of a table, given all its values and whether commas separate its fields.
pub fn conclude(columns: &[Evidence], comma_separated: bool) -> Vec<ColumnReading> {
    let shows =
        |spelling| columns.iter().any(|column| !column.is_text() && column.candidates() == [spelling]);
    let decimal_commas = !comma_separated && shows(DecimalComma) && !shows(DecimalPoint);
    columns.iter().map(|column| column.reading(decimal_commas)).collect()
}
