/* Names a saved capture's frames and static locks again, from debug files that its host lacked. */
#pragma once

#include "model/capture.h"
#include "symbols/symbols.h"

/* Files are found by build id alone. A note says so if none of them was of use. */
void renaming_apply(Capture *capture, const SymbolsOptions *options);
