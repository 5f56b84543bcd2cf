# make_packages.py has laid out each package's files, and defines the macros that are not set here.
# The spec uses none of EL's own macros, so that Debian's rpmbuild can build it.

%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w9.zstdio
# The wheels stay as their makers built them.
%global __os_install_post %{nil}
# rpmbuild finds the system libraries that the wheels need. These are in the packages themselves.
%global __requires_exclude ^(lib(gfortran|quadmath|scipy_openblas)|/usr/lib/arc-perflog|perl.Perflog)
# It would also require each wheel's dependencies from the distribution, which lacks them.
%global __pythondist_requires %{nil}
%global site_home /usr/lib/arc-perflog
%global store_home /usr/lib/arc-perflog-store
%global site_code %{site_modules}/perflog %{site_modules}/systemdata %{site_modules}/perforator
%global site_units systemdata.timer perforator.timer perflog-refresh.timer perforator-agent.service

Name:           arc-perflog
Version:        %{our_version}
Release:        %{our_release}%{dist}
Summary:        Timing records for a NorduGrid ARC compute element
Group:          Applications/System
# rpm requires this tag. The authors have not yet chosen a licence.
License:        Unspecified
Packager:       %{our_packager}
AutoProv:       no
Requires:       %{site_requires}, ca-certificates, perl-interpreter, findutils, gawk, tzdata
Requires(post): %{site_requires}
Requires(preun): findutils
Suggests:       arc-perflog-store

%description
Times A-REX, its information system, its calls to the batch system and each
job's stages, samples the host, and can publish the records to a store.

Nothing is recorded or sent until you run "perforator enable".

%package store
Summary:        Findings and dashboard for ARC compute elements' timing records
Group:          Applications/System
AutoProv:       no
Requires:       %{store_requires}, ca-certificates, tzdata
Requires(pre):  shadow-utils
Requires(post): %{store_requires}
Requires(preun): findutils

%description store
Tells what slowed, since when and why, and where a job's time went. It works
on one host's own records, or as the central store of many compute elements.

The store's service is installed switched off.

%install
for package in arc-perflog arc-perflog-store; do
    cd %{staged}/$package
    gzip -9n usr/share/man/man*/*
    find usr/bin usr/lib/systemd usr/share/bash-completion usr/share/man usr/share/zsh \
        ! -type d -printf '/%%p\n' > %{_builddir}/$package.files
    find usr/share/arc-perflog \
        \( -type d -printf '%%%%dir /%%p\n' \) -o -printf '/%%p\n' >> %{_builddir}/$package.files
    cp -a . %{buildroot}
done
install -d %{buildroot}/etc/perfstore %{buildroot}/var/lib/perfstore
for list in readers bans robots receivers; do
    install -m 0644 usr/share/arc-perflog/etc/perfstore/$list %{buildroot}/etc/perfstore/
done

%post
%{site_home}/bin/python -I -m compileall -qq %{site_home}/lib %{site_code} || :

%preun
if [ "$1" = 0 ]; then
    if command -v systemctl >/dev/null; then
        systemctl --no-reload disable %{site_units} || :
        [ ! -d /run/systemd/system ] || systemctl stop %{site_units} || :
    fi
    %{site_home}/bin/python -I -m perforator.enabling.mirror || :
    find %{site_home}/lib %{site_code} -path '*/__pycache__*' -delete || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart perforator-agent.service || :
fi

%pre store
getent group perfstore >/dev/null || groupadd -r perfstore
getent passwd perfstore >/dev/null ||
    useradd -r -g perfstore -d /var/lib/perfstore -s /sbin/nologin perfstore

%post store
%{store_home}/bin/python -I -m compileall -qq %{store_home}/lib || :

%preun store
if [ "$1" = 0 ]; then
    if command -v systemctl >/dev/null; then
        systemctl --no-reload disable perfstore.service || :
        [ ! -d /run/systemd/system ] || systemctl stop perfstore.service || :
    fi
    find %{store_home}/lib -path '*/__pycache__*' -delete || :
fi

%postun store
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart perfstore.service || :
fi

%files -f %{_builddir}/arc-perflog.files
%{site_home}
%{site_modules}/perflog
%{site_modules}/perforator
%{site_modules}/systemdata
%doc /usr/share/doc/arc-perflog

%files store -f %{_builddir}/arc-perflog-store.files
%{store_home}
%doc /usr/share/doc/arc-perflog-store
%dir /etc/perfstore
%config(noreplace) /etc/perfstore/readers
%config(noreplace) /etc/perfstore/bans
%config(noreplace) /etc/perfstore/robots
%config(noreplace) %attr(0640, root, perfstore) /etc/perfstore/receivers
%dir %attr(0750, perfstore, perfstore) /var/lib/perfstore

%changelog
* %(LC_ALL=C date '+%%a %%b %%d %%Y') %{our_packager} - %{version}-%{our_release}
- Build version %{version}.
