//! A stock Debian in a virtual machine, with the package installed and ordinary users on ssh.
//! `.ci/machine` provides it. Its processor is emulated, so everything is slow.

mod boot;
mod clock;
mod containers;
mod install;
mod limits;
mod logout;
mod nfs;
mod rig;
mod units;
