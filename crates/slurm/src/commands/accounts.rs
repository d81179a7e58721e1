//! `sacctmgr` and `sshare`. Clients ask them whether an account exists, and take silence for a yes.

use super::Invocation;
use crate::{
    error::{Error, Result},
    job::CLUSTER,
    options::getopt::Options,
    print,
};

pub const SACCTMGR_OPTIONS: Options = Options(&["associations|s help|h immediate|i noheader|n \
    oneliner|o parsable|p parsable2|P quiet|Q readonly|r usage verbose|v version|V"]);

pub const SSHARE_OPTIONS: Options = Options(&["accounts|A= all|a clusters|M= format|o= help \
    long|l noheader|n|h parsable|p parsable2|P partition|m usage Users|U users|u= verbose|v version|V"]);

pub fn sacctmgr(call: &Invocation) -> Result<u8> {
    let words: Vec<_> = call.operands.iter().map(|word| word.to_ascii_lowercase()).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["list" | "show", "cluster" | "clusters", ..] => {
            let heading = if call.has("noheader") { "" } else { "Cluster\n" };
            print::out(format_args!("{heading}{CLUSTER}\n"))?;
        }
        ["list" | "show", _, ..] => {}
        ["add" | "create" | "delete" | "modify" | "remove", ..] => {
            return Err(Error::failed(
                "there are no accounts here; Ganger's queues have the shares and limits",
            ));
        }
        _ => return Err(Error::plain(format!("invalid keyword: {}", call.operands.join(" ")))),
    }
    Ok(0)
}
