//! The script files that PHP is running.

use ext_php_rs::ffi;
use ext_php_rs::zend::ExecutorGlobals;

/// A place in a file's own code, outside its functions.
pub struct ScriptLine<'a> {
    pub file: &'a [u8],
    pub number: u32,
}

/// Hands `read` each file that has been started and has not ended, from the innermost `require` to the first script.
pub fn with_running_scripts<T>(read: impl FnOnce(&[ScriptLine]) -> T) -> T {
    let innermost = ExecutorGlobals::get().current_execute_data;
    // SAFETY: a running frame links to its caller's or to null. A function that is not internal is an op_array, which
    // has a file name for as long as it runs.
    let scripts: smallvec::SmallVec<[ScriptLine; 4]> = unsafe {
        std::iter::successors(innermost.as_ref(), |frame| frame.prev_execute_data.as_ref())
            .filter_map(|frame| {
                let function = frame.func.as_ref().filter(|it| u32::from(it.type_) != ffi::ZEND_INTERNAL_FUNCTION)?;
                let code = Some(&function.op_array).filter(|code| code.function_name.is_null())?;
                Some(ScriptLine { file: code.filename.as_ref()?.as_bytes(), number: frame.opline.as_ref()?.lineno })
            })
            .collect()
    };
    read(&scripts)
}
