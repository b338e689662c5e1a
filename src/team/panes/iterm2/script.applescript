-- tandem's calls to iTerm2. The first argument names the action, and the rest are its values.
-- The answer is "stopped", "missing", or "ok" followed by the result.
-- What iTerm2 calls a session is a pane to tandem.

on run argv
	-- Any other question would launch it.
	if not (application id "com.googlecode.iterm2" is running) then return "stopped"
	set theAction to item 1 of argv
	if theAction is "list" then return "ok" & listPanes(item 2 of argv)

	set thePlace to placeOf(item 2 of argv)
	if theAction is "window" then return "ok" & markPane(openTab(thePlace, item 3 of argv), argv)
	if thePlace is missing value then return "missing"
	set {theWindow, theTab, thePane} to thePlace
	if theAction is "split-right" or theAction is "split-below" then
		return "ok" & markPane(splitPane(theTab, thePane, theAction, item 3 of argv), argv)
	end if
	set theValue to last item of argv
	tell application id "com.googlecode.iterm2"
		if theAction is "read" then return "ok" & (text of thePane)
		if theAction is "write" then tell thePane to write text theValue newline no
		if theAction is "close" then tell thePane to close
	end tell
	return "ok"
end run

on placeOf(paneId)
	tell application id "com.googlecode.iterm2"
		repeat with aWindow in (get windows)
			repeat with aTab in (get tabs of aWindow)
				repeat with aPane in (get sessions of aTab)
					if (unique id of aPane) is paneId then return {aWindow, aTab, aPane}
				end repeat
			end repeat
		end repeat
	end tell
	return missing value
end placeOf

on listPanes(theSeparator)
	set theListing to ""
	tell application id "com.googlecode.iterm2"
		repeat with aWindow in (get windows)
			repeat with aTab in (get tabs of aWindow)
				repeat with aPane in (get sessions of aTab)
					set theValues to {unique id of aPane, id of aWindow, name of aPane, columns of aPane, rows of aPane}
					repeat with aName in {"user.tandemTitle", "user.tandemSession", "user.tandemProject"}
						tell aPane to set aValue to (variable named (aName as string))
						if aValue is missing value then set aValue to ""
						set end of theValues to aValue
					end repeat
					repeat with aValue in theValues
						set theListing to theListing & theSeparator & (aValue as string)
					end repeat
					set theListing to theListing & theSeparator & linefeed
				end repeat
			end repeat
		end repeat
	end tell
	return theListing
end listPanes

on openTab(thePlace, theCommand)
	tell application id "com.googlecode.iterm2"
		if thePlace is missing value then
			set theWindow to current window
		else
			set theWindow to item 1 of thePlace
		end if
		if theWindow is missing value then
			set theWindow to (create window with default profile command theCommand)
			return current session of theWindow
		end if
		set focusedId to unique id of current session of theWindow
		tell theWindow to set newTab to (create tab with default profile command theCommand)
		set newPane to current session of newTab
		set focusedTab to item 2 of (my placeOf(focusedId))
		tell focusedTab to select
		return newPane
	end tell
end openTab

on splitPane(theTab, thePane, theAction, theCommand)
	tell application id "com.googlecode.iterm2"
		set focusedPane to current session of theTab
		if theAction is "split-right" then
			tell thePane to set newPane to (split vertically with default profile command theCommand)
		else
			tell thePane to set newPane to (split horizontally with default profile command theCommand)
		end if
		if newPane is missing value then error "the pane is too small to split; use a window"
		tell focusedPane to select
		return newPane
	end tell
end splitPane

on markPane(thePane, argv)
	set {shownTitle, theTitle, theProject, theSession} to items 4 thru 7 of argv
	tell application id "com.googlecode.iterm2"
		tell thePane
			set name to shownTitle
			set variable named "user.tandemTitle" to theTitle
			set variable named "user.tandemProject" to theProject
			-- Last: the marker counts only once it is whole.
			set variable named "user.tandemSession" to theSession
			return unique id
		end tell
	end tell
end markPane
