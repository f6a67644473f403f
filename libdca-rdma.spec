# For openEuler. It has been built only with Debian's rpmbuild, so it calls
# meson itself rather than through a distribution's macros.
Name:           libdca-rdma
Version:        1.2.0
Release:        1%{?dist}
Summary:        One pool of pinned memory for many RDMA queue pairs
License:        BSD-2-Clause
Source0:        libdca-%{version}.tar.xz

BuildRequires:  doxygen
BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  ninja-build
BuildRequires:  pkgconfig(libibverbs) >= 1.14
BuildRequires:  python3

%description
libdca lends registered memory to RDMA queue pairs only while they use it, so
that very many idle connections pin little. It is unrelated to the audio codec
of the same name. This package holds the shared library, the mock NIC, dca-info,
and dca-run with its library.

%package devel
Summary:        Development files for %{name}
Requires:       %{name}%{?_isa} = %{version}-%{release}
Requires:       pkgconfig(libibverbs)

%description devel
The headers, static library and manual pages of %{name}.

%prep
%setup -q -n libdca-%{version}

%build
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" meson setup build \
    --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} \
    --mandir=%{_mandir} -Dauto_features=disabled -Dlibrary_name=dca-rdma \
    -Dverbs=enabled -Dtools=enabled -Ddocs=enabled
ninja -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}

%check
LD_LIBRARY_PATH=%{buildroot}%{_libdir} %{buildroot}%{_bindir}/dca-info --help

%files
%license LICENSE
%{_bindir}/dca-info
%{_bindir}/dca-run
%{_libdir}/libdca-ibverbs.so
%{_libdir}/libdca-mock-verbs.so.1*
%{_libdir}/libdca-rdma.so.1*
%{_mandir}/man1/dca-info.1*
%{_mandir}/man1/dca-run.1*

%files devel
%doc %{_datadir}/doc/libdca-rdma/
%{_includedir}/libdca/
%{_libdir}/libdca-mock-verbs.so
%{_libdir}/libdca-rdma.a
%{_libdir}/libdca-rdma.so
%{_libdir}/pkgconfig/libdca-mock-verbs.pc
%{_libdir}/pkgconfig/libdca-rdma.pc
%{_mandir}/man3/dca_*.3*
%{_mandir}/man7/libdca.7*
