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
        Ok(Self { path: resolved(&decoded(path)), rest })
    }

    /// `script` and `target` are the server's SCRIPT_NAME and REQUEST_URI. Routers read a target in different ways, and
    /// a client would pick the one that is not limited, so any reading will do.
    pub fn matches(&self, script: Option<&[u8]>, target: Option<&[u8]>) -> bool {
        let script = script.map(resolved).filter(|script| !script.is_empty());
        let covers_reading =
            |path: &[u8]| self.covers(path) || script.as_deref().is_some_and(|script| self.covers_route(script, path));
        // To a framework `..` is a name like any other, so `/api/../a` is below `/api`.
        let covers_spelling = |sent: &[u8]| {
            let path = decoded(sent);
            covers_reading(&resolved(&path)) || covers_reading(&with_single_slashes(&path))
        };
        // `parse_url` takes `//a/login` for a host and a path.
        let covers_target = |sent: &[u8]| covers_spelling(sent) || after_host(sent).is_some_and(covers_spelling);
        script.as_deref().is_some_and(|script| self.covers(script))
            || target.map(without_query).map(without_host).is_some_and(covers_target)
    }

    /// Whether it covers a route that Symfony and Laravel may find in the path. For the script `/shop/index.php`, they
    /// find `/cart` in `/shop/cart`, `/shop/index.php/cart` and `/a/shop/index.phpcart`.
    fn covers_route(&self, script: &[u8], path: &[u8]) -> bool {
        let (folder, name) = script.split_at(last_slash(script));
        let is_route = |rest: &&[u8]| !rest.is_empty() || name == FOLDER_INDEX;
        let after_script = |at: usize| path[at..].strip_prefix(script).filter(is_route);
        let after_folder = path.strip_prefix(folder).filter(|rest| name == FOLDER_INDEX && rest.starts_with(b"/"));
        let from_root = after_script(0).map(|route| with_single_slashes(&[folder, b"/", route].concat()));
        (0..path.len())
            .filter_map(after_script)
            .chain(after_folder)
            .chain(from_root.as_deref())
            .any(|it| self.covers(it))
    }

    /// The path may lack its first slash.
    fn covers(&self, path: &[u8]) -> bool {
        let wanted = if path.starts_with(b"/") { self.path.as_slice() } else { self.path.get(1..).unwrap_or_default() };
        path.strip_prefix(wanted).is_some_and(|rest| match self.rest {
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

fn without_query(target: &[u8]) -> &[u8] {
    &target[..target.iter().position(|byte| b"?#".contains(byte)).unwrap_or(target.len())]
}

/// A client may send a whole URL, which Apache passes on as it is.
fn without_host(target: &[u8]) -> &[u8] {
    let (scheme, rest) = target.split_at(first_slash(target));
    after_host(rest).filter(|_| scheme.ends_with(b":")).unwrap_or(target)
}

fn after_host(target: &[u8]) -> Option<&[u8]> {
    target.strip_prefix(b"//").map(|rest| &rest[first_slash(rest)..])
}

fn first_slash(path: &[u8]) -> usize {
    path.iter().position(|&byte| byte == b'/').unwrap_or(path.len())
}

fn last_slash(path: &[u8]) -> usize {
    path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)
}

fn decoded(path: &[u8]) -> Cow<'_, [u8]> {
    percent_decode(path).into()
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

/// Each segment with one slash before it, so the root is empty.
fn with_single_slashes(path: &[u8]) -> Vec<u8> {
    let mut single = Vec::with_capacity(path.len() + 1);
    for segment in segments(path) {
        single.push(b'/');
        single.extend_from_slice(segment);
    }
    single
}

/// The same without dot segments, as a web server reads it.
fn resolved(path: &[u8]) -> Vec<u8> {
    let mut resolved = Vec::with_capacity(path.len() + 1);
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => resolved.truncate(last_slash(&resolved)),
            name => {
                resolved.push(b'/');
                resolved.extend_from_slice(name);
            }
        }
    }
    resolved
}
