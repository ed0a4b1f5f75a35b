//! Numbers and names, as the reports show them.

use std::time::Duration;

use gridloom::DType;
use gridloom::ir::ScalarType;
use serde_json::Value;

/// An element, given its bits.
pub fn element(dtype: DType, bits: u64) -> String {
    let element = ScalarType::from(dtype);
    match dtype {
        DType::Bool => (bits != 0).to_string(),
        DType::F64 => format!("{:?}", element.decode(bits)),
        _ if dtype.is_float() => format!("{:?}", element.decode(bits) as f32),
        _ if dtype.is_unsigned() => bits.to_string(),
        _ => element.to_signed(bits).to_string(),
    }
}

/// The same in JSON, which has infinity and NaN only as strings.
pub fn json(dtype: DType, bits: u64) -> Value {
    let text = element(dtype, bits);
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

/// An element as a number, given its bits.
pub fn number(dtype: DType, bits: u64) -> f64 {
    if dtype.is_unsigned() || dtype == DType::Bool { bits as f64 } else { ScalarType::from(dtype).decode(bits) }
}

/// A size in the largest binary unit that it fills.
pub fn bytes(count: u64) -> String {
    match (count.max(1).ilog2() / 10).min(3) {
        0 => format!("{count} B"),
        power => {
            format!("{:.1} {}iB", count as f64 / f64::from(1 << (10 * power)), ["K", "M", "G"][power as usize - 1])
        }
    }
}

/// Names from a model, with commas between them. Escaping keeps them from steering the terminal.
pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| name.as_ref().escape_debug().to_string()).collect::<Vec<_>>().join(", ")
}

/// The middle of at least one time, in milliseconds.
pub fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 500.0
}
