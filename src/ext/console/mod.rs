//! `Weir\Console`: what the program `weir` and the Laravel and Symfony commands do and say. Each of those only reads
//! its arguments, prints lines and passes on a question. This file has the dialogue, and the others the commands.

mod labels;
mod limits;
mod status;
mod text;

use std::cell::RefCell;

use super::store::{PhpStore, STORE};
use super::zend::signature::{ARRAY, BOOL, CALLABLE, INT, NULLABLE_STRING, Parameter, STRING, VOID};
use super::zend::value::{boolean, bytes, count, entries, list, map, pairs, value};
use super::zend::{Call, Class, Error, Native, Result, Shape, Zval, constructor, engine, method};
use crate::input::Invalid;

static CONSOLE: Class = Class::named("Weir\\Console");
static THROWABLE: Class = Class::named("Throwable");
static RUNTIME_EXCEPTION: Class = Class::named("RuntimeException");
/// What a command throws when it is asked wrongly.
static MISTAKES: [Class; 3] =
    [Class::named("InvalidArgumentException"), Class::named("ValueError"), Class::named("TypeError")];

/// JSON_PRETTY_PRINT, JSON_UNESCAPED_SLASHES and JSON_INVALID_UTF8_SUBSTITUTE. Other characters than ASCII stay escaped.
const JSON_FLAGS: u64 = 128 | 64 | 1 << 21;

/// One run of a command.
struct Console {
    /// The closures that print a line and ask a question.
    closures: [Zval; 2],
    is_json: bool,
    is_forced: bool,
    /// What stands before a command's name in this front, as in `weir:`.
    program: String,
    name_option: String,
    /// They open the sealed names in labels.
    secrets: Vec<Vec<u8>>,
    /// What `--json` prints.
    facts: RefCell<Vec<(Vec<u8>, Zval)>>,
}

impl Native for Console {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<Console> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> &[Zval] {
        &self.closures
    }

    fn after_call(&self) {}
}

pub fn declare() {
    for class in MISTAKES.iter().chain([&THROWABLE, &RUNTIME_EXCEPTION]) {
        class.find();
    }
    let front = [
        Parameter::new(c"print", CALLABLE),
        Parameter::new(c"ask", CALLABLE),
        Parameter::new(c"json", BOOL),
        Parameter::new(c"force", BOOL),
        Parameter::new(c"program", STRING),
        Parameter::new(c"nameOption", STRING),
        Parameter::new(c"secrets", ARRAY).sensitive(),
    ];
    let store = Parameter::new(c"store", STORE.kind());
    let (label, name) = (Parameter::new(c"label", STRING), Parameter::new(c"name", NULLABLE_STRING));
    let (search, most) = (Parameter::new(c"search", NULLABLE_STRING), Parameter::new(c"count", NULLABLE_STRING));
    let found = Parameter::new(c"limits", ARRAY);
    let lockout = [found, Parameter::new(c"seconds", NULLABLE_STRING), Parameter::new(c"label", NULLABLE_STRING)];
    let methods = [
        constructor(&front, construct),
        method(c"status", &[store, Parameter::new(c"warnings", ARRAY).or(c"[]")], VOID, status::status),
        method(c"metrics", &[store], VOID, status::metrics),
        method(c"open", &[store], VOID, |call, this: &Console| this.open(store_of(call)?).map(|()| Zval::null())),
        method(c"denied", &[store, search, name, most], VOID, labels::denied),
        method(c"top", &[store, most], VOID, labels::top),
        method(c"unblock", &[store, label, name], VOID, labels::unblock),
        method(c"reset", &[store, label, name], VOID, labels::reset),
        method(c"inspectLimits", &[found], VOID, limits::inspect),
        method(c"blockLimits", &lockout, VOID, limits::block),
        method(c"unblockLimits", &[found], VOID, limits::unblock),
        method(c"resetLimits", &[found, Parameter::new(c"isNamed", BOOL)], VOID, limits::reset),
        method(c"say", &[Parameter::new(c"line", STRING)], VOID, say),
        method(c"note", &[Parameter::new(c"facts", ARRAY)], VOID, note),
        method(c"finish", &[Parameter::new(c"problem", THROWABLE.kind().or_null()).or(c"null")], INT, finish),
    ];
    CONSOLE.declare::<Console>(&methods, None);
}

fn construct(call: &Call) -> Result<Console> {
    let closure = |index| call.nullable_callable(index)?.ok_or_else(|| Error::wrong_type("A callable is needed"));
    Ok(Console {
        closures: [closure(0)?, closure(1)?],
        is_json: call.bool(2, false)?,
        is_forced: call.bool(3, false)?,
        program: text::visible(call.string(4, b"")?),
        name_option: text::visible(call.string(5, b"")?),
        secrets: strings(call, 6)?,
        facts: RefCell::default(),
    })
}

fn say(call: &Call, this: &Console) -> Result<Zval> {
    this.say(call.string(0, b"")?)?;
    Ok(Zval::null())
}

fn note(call: &Call, this: &Console) -> Result<Zval> {
    for (name, fact) in call.array(0)?.into_iter().flat_map(pairs) {
        this.note(name.str().unwrap_or_default(), fact.shallow_clone());
    }
    Ok(Zval::null())
}

/// The exit code: 0 if the command did its job, 1 if it could not, and 2 if it was asked wrongly.
fn finish(call: &Call, this: &Console) -> Result<Zval> {
    let mut code = 0;
    if let Some(problem) = call.nullable_instance(0, &THROWABLE)? {
        code = if MISTAKES.iter().any(|class| class.has_instance(problem)) { 2 } else { 1 };
        let message = engine::call_method(problem, "getMessage", &[])?;
        if !this.is_json {
            let message = message.zend_str().map(|text| text::visible(text.as_bytes())).unwrap_or_default();
            this.call(Closure::Print, &[value(format!("Error: {message}")), boolean(true)])?;
        }
        this.note("error", message);
    }
    if this.is_json {
        let json = engine::call_function("json_encode", &[map(this.facts.take()), count(JSON_FLAGS)])?;
        this.call(Closure::Print, &[json, boolean(false)])?;
    }
    Ok(count(code))
}

#[derive(Clone, Copy)]
enum Closure {
    Print,
    Ask,
}

impl Console {
    fn say(&self, line: impl AsRef<[u8]>) -> Result<()> {
        if !self.is_json {
            self.call(Closure::Print, &[value(text::visible(line.as_ref())), boolean(false)])?;
        }
        Ok(())
    }

    fn say_all(&self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        lines.into_iter().try_for_each(|line| self.say(line))
    }

    /// A later fact replaces an earlier one of its name.
    fn note(&self, name: &str, fact: Zval) {
        self.facts.borrow_mut().push((name.into(), fact));
    }

    /// None if nobody can answer.
    fn ask(&self, question: &str) -> Result<Option<bool>> {
        if self.is_json { Ok(None) } else { Ok(self.call(Closure::Ask, &[value(question)])?.bool()) }
    }

    /// Ends the command unless it may go on.
    fn confirm(&self, question: &str) -> Result<()> {
        match if self.is_forced { Some(true) } else { self.ask(question)? } {
            Some(true) => Ok(()),
            Some(false) => Err(failure("Nothing was changed.")),
            None => Err(Error::wrong_value("Nothing was changed, as nobody can be asked. Add --force.")),
        }
    }

    fn call(&self, which: Closure, arguments: &[Zval]) -> Result<Zval> {
        engine::call(&self.closures[which as usize], arguments)
    }
}

fn failure(message: impl Into<String>) -> Error {
    RUNTIME_EXCEPTION.exception(message.into())
}

fn store_of(call: &Call) -> Result<&PhpStore> {
    Ok(call.native(0, &STORE)?.ok_or_else(|| Invalid::new("$store", "has not been constructed"))?)
}

/// An array argument's strings. Anything else in it is left out.
fn strings(call: &Call, index: usize) -> Result<Vec<Vec<u8>>> {
    let given = call.array(index)?.into_iter().flat_map(entries);
    Ok(given.filter_map(|entry| Some(entry.dereference().zend_str()?.as_bytes().to_vec())).collect())
}

fn string_list(texts: &[Vec<u8>]) -> Zval {
    list(texts.iter().map(|text| bytes(text)))
}
