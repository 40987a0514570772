//! Whether a request is for a path and a method, in any spelling that a server or a framework would take for them.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::input::{self, Invalid};

const FOLDER_INDEX: &[u8] = b"/index.php";

pub struct PathPattern {
    path: Vec<u8>,
    rest: Rest,
}

/// What may follow a pattern's path.
enum Rest {
    Nothing,
    /// `/api/*`, which takes in `/api` itself.
    Segments,
    /// `/api*`
    Anything,
}

impl PathPattern {
    pub fn parse(text: &[u8]) -> Result<Self, Invalid> {
        let (path, rest) = match text.trim_ascii() {
            [path @ .., b'/', b'*'] => (path, Rest::Segments),
            [path @ .., b'*'] => (path, Rest::Anything),
            path => (path, Rest::Nothing),
        };
        // Such a pattern would match nothing, and so switch its limit off.
        if text.trim_ascii().is_empty() || path.iter().any(|byte| b"*?#".contains(byte)) || path != without_host(path) {
            let expected = "a path with no host or query, and with * only at its end";
            return Err(Invalid::range("$path", expected, input::quoted(text)));
        }
        Ok(Self { path: normalized(&decoded(path)), rest })
    }

    /// `script` and `target` are the server's SCRIPT_NAME and REQUEST_URI.
    pub fn matches(&self, script: Option<&[u8]>, target: Option<&[u8]>) -> bool {
        let script = script.map(normalized);
        let path = target.map(|target| normalized(&decoded(without_host(without_query(target)))));
        let routes = script.as_deref().zip(path.as_deref()).and_then(|(script, path)| routes(script, path));
        script.iter().chain(&path).chain(routes.iter().flatten()).any(|candidate| self.covers(candidate))
    }

    fn covers(&self, path: &[u8]) -> bool {
        path.strip_prefix(self.path.as_slice()).is_some_and(|rest| match self.rest {
            Rest::Nothing => rest.is_empty(),
            Rest::Segments => rest.is_empty() || rest.starts_with(b"/"),
            Rest::Anything => true,
        })
    }
}

/// Frameworks answer HEAD from a GET route, and let a POST stand for the methods that a form cannot send.
pub fn method_matches(wanted: &[u8], sent: &[u8]) -> Result<bool, Invalid> {
    let method = wanted.trim_ascii().to_ascii_uppercase();
    if method.is_empty() || !method.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'-') {
        return Err(Invalid::range("$method", "one HTTP method, such as POST", input::quoted(wanted)));
    }
    Ok(match (method.as_slice(), sent.to_ascii_uppercase().as_slice()) {
        (b"GET", b"HEAD") | (b"PUT" | b"PATCH" | b"DELETE", b"POST") => true,
        (wanted, sent) => wanted == sent,
    })
}

/// `/shop/index.php/cart` is the route `/cart`, which is usually asked for as `/shop/cart`.
fn routes(script: &[u8], path: &[u8]) -> Option<[Vec<u8>; 2]> {
    // Symfony and Laravel need no slash after the script's name.
    let route = path.strip_prefix(script).filter(|route| !route.is_empty() || script.ends_with(FOLDER_INDEX))?;
    let folder = &script[..=script.iter().rposition(|&byte| byte == b'/')?];
    Some([normalized(route), normalized(&[folder, route].concat())])
}

fn without_query(target: &[u8]) -> &[u8] {
    &target[..target.iter().position(|byte| b"?#".contains(byte)).unwrap_or(target.len())]
}

/// A client may send a whole URL, which Apache passes on as it is.
fn without_host(target: &[u8]) -> &[u8] {
    let mut parts = target.splitn(4, |&byte| byte == b'/');
    match (parts.next(), parts.next(), parts.next()) {
        (Some([.., b':']), Some([]), Some(_host)) => parts.next().unwrap_or_default(),
        _ => target,
    }
}

fn decoded(path: &[u8]) -> Cow<'_, [u8]> {
    percent_decode(path).into()
}

/// Each segment with one slash before it, so the root is empty.
fn normalized(path: &[u8]) -> Vec<u8> {
    let mut normal = Vec::with_capacity(path.len() + 1);
    for segment in path.split(|&byte| byte == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => normal.truncate(normal.iter().rposition(|&byte| byte == b'/').unwrap_or(0)),
            name => {
                normal.push(b'/');
                normal.extend_from_slice(name);
            }
        }
    }
    normal
}
