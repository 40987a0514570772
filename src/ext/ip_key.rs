//! `Weir\ip_key()`.

use ext_php_rs::args::Arg;
use ext_php_rs::builders::FunctionBuilder;
use ext_php_rs::flags::DataType;

use super::zend::value::value;
use super::zend::{Call, Result, Zval, function};

pub fn declaration() -> FunctionBuilder<'static> {
    function("Weir\\ip_key", ip_key)
        .arg(Arg::new("address", DataType::String))
        .not_required()
        .arg(Arg::new("ipv6Prefix", DataType::Long).default("64"))
        .returns(DataType::String, false, false)
}

fn ip_key(call: &Call) -> Result<Zval> {
    Ok(value(crate::http::ip_key(call.string(0, b"")?, call.int(1, 64)?)?))
}
